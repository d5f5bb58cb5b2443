package config

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"lightpath/internal/wire"
)

// ReadKeys loads a key file.
func ReadKeys(path string) (*wire.Keys, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	return wire.ParseKeys(path, text)
}

// ReloadKeys reads a key file again. A bad file leaves the old keys in use.
func ReloadKeys(path string, keys *atomic.Pointer[wire.Keys], log *slog.Logger) {
	fresh, err := ReadKeys(path)
	if err != nil {
		log.Error("keeping the old keys", "error", err)
		return
	}
	keys.Store(fresh)
	log.Info("keys reloaded", "file", path)
}

// OnSignal calls reload at each signal, until the context ends.
func OnSignal(ctx context.Context, signals <-chan os.Signal, reload func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			reload()
		}
	}
}
