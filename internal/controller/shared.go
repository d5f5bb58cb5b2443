package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
)

var errRecordsLost = errors.New("etcd has lost this fabric's pins and bookings")

// usedMark is the file that says under which prefix this controller has seen records in etcd.
func (c *controller) usedMark() (path, text string) {
	return filepath.Join(c.config.StateDir, "etcd-used"), c.config.Etcd.shared.Prefix + "\n"
}

// loadShared has the first leader under a prefix bring along what it had recorded alone.
func (c *controller) loadShared(ctx context.Context, lead *store.Lead) ([]record.Record, error) {
	records, err := lead.Load(ctx)
	if err != nil || !lead.Fresh {
		return records, err
	}
	// By now controller.db is out of date, and would bring back pins that were removed long ago.
	path, text := c.usedMark()
	used, err := os.ReadFile(path)
	if err == nil && string(used) == text {
		const remedy = "restore its snapshot, or remove %s to start from the older records in controller.db"
		return nil, fmt.Errorf("%w; "+remedy, errRecordsLost, path)
	}

	local, err := store.Open(ctx, c.config.StateDir)
	if err != nil {
		return nil, err
	}
	defer local.Close()
	records, err = local.Load(ctx)
	if err != nil {
		return nil, err
	}
	err = lead.Seed(ctx, records)
	if err != nil {
		return nil, err
	}
	c.log.Info("etcd had no records yet; those of controller.db were copied", "records", len(records))
	// Another controller may have begun the same, and been cut short.
	return lead.Load(ctx)
}

// awaitEtcdUsed is for a standby, whose leader may have yet to store its first records.
func (c *controller) awaitEtcdUsed(ctx context.Context) {
	for ; ctx.Err() == nil; daemon.Sleep(ctx, retryTime) {
		if c.etcd.HasRecords(ctx) {
			c.noteEtcdUsed()
			return
		}
	}
}

// noteEtcdUsed is for when etcd is known to have records.
func (c *controller) noteEtcdUsed() {
	path, text := c.usedMark()
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		c.log.Warn("a loss of etcd's data would not be noticed; check the space in state_dir", "error", err)
	}
}
