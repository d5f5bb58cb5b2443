package main

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"lightpath/internal/campaign/history"
)

// hourly makes up results that are as large as real ones, in the order in which a campaign would store them.
const hourly = `PRAGMA synchronous = OFF; PRAGMA cache_size = -300000;
WITH RECURSIVE hours(hour) AS (SELECT ?1 UNION ALL SELECT hour + 1 FROM hours WHERE hour + 1 < ?2)
INSERT INTO results
SELECT id, 1500000000000 + hour * 3600000, 'ok', id * 4e7 * (0.9 + abs(random() % 1000) / 1e4), ?3
FROM hours CROSS JOIN series`

const typicalDetails = `{"kind":"throughput","time":"2026-12-26T17:00:00.123Z","duration_s":10.000123456,` +
	`"goodput_bps":941234567,"rtt_s":0.020123,"retransmits":12,"usual_goodput_bps":941234567,"other_traffic_bps":12345,` +
	`"limit":{"cause":"link","evidence":"with its headers, the traffic fills 99.9% of a link of 1 Gb/s",` +
	`"remedy":"nothing on the hosts is in the way; more takes a faster link, or a second one"},` +
	`"settings":"site: send, 10s after 2s","address":"192.0.2.1","route":["198.51.100.1","203.0.113.1","192.0.2.1"]}`

func charting(b *bench) error {
	dir, err := os.MkdirTemp("", "lightpath-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "c.yaml")
	path := filepath.Join(dir, "c.db")
	created, err := history.Take(b.ctx, path)
	if err != nil {
		return err
	}

	created.Close()
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	defer db.Close()
	var sites []string
	for i := range siteCount {
		sites = append(sites, fmt.Sprint("site", i))
		_, failed := db.ExecContext(b.ctx, "INSERT INTO series (site, test) VALUES (?, 'throughput')", sites[i])
		err = cmp.Or(err, failed)
	}

	err = cmp.Or(err,
		os.WriteFile(file, fmt.Appendf(nil, "{tests: throughput, sites: [%s]}", strings.Join(sites, ", ")), 0o600))
	table := b.table("Hourly results of 25 sites", 2)
	filled := 0
	for _, years := range []int{1, 10} {
		row := fmt.Sprintf("%d year%s", years, strings.Repeat("s", min(1, years-1)))
		_, failed := db.ExecContext(b.ctx, hourly, filled, years*8760, typicalDetails)
		if cmp.Or(err, failed) != nil {
			return cmp.Or(err, failed)
		}
		filled = years * 8760
		for range b.runs {
			started := time.Now()
			page := filepath.Join(dir, "r.html")
			output, err := exec.CommandContext(b.ctx, b.binary, "campaign", "report", file, "--html", page).CombinedOutput()
			if err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			table.add(row, "To write the page, s", time.Since(started).Seconds())
		}
		info, err := os.Stat(path)
		if err == nil {
			table.add(row, "The history, GB", float64(info.Size())/1e9)
		}
		b.atMost(float64(years), table.median(row, "To write the page, s"), "%s: s", row)
	}
	return nil
}
