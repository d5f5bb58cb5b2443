package controller

import (
	"context"
	"fmt"
	"strings"
	"time"

	"lightpath/internal/campaign"
	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/report"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

// runCampaign tries again after any trouble, which must not end the controller. It runs whether or not this one leads.
func (c *controller) runCampaign(ctx context.Context) {
	for ; ctx.Err() == nil; daemon.Sleep(ctx, 10*time.Second) {
		err := campaign.Run(ctx, c.config.campaign, c.log, func() { c.campaignTrouble.Store(nil) })
		if ctx.Err() == nil {
			c.campaignTrouble.Store(new(health.CampaignStopped.Warn(health.About{Detail: err.Error()})))
		}
	}
}

// watchSites keeps the warning about sites at hand, since each open page asks for it several times a second.
func (c *controller) watchSites(ctx context.Context) {
	const interval = 5 * time.Second
	for ; ctx.Err() == nil; daemon.Sleep(ctx, interval) {
		summary, err := report.Current(ctx, c.config.campaign)
		if err != nil {
			// A history that cannot be read stops the campaign, which has its own warning.
			continue
		}
		c.siteTrouble.Store(sitesWarning(summary.Sites))
	}
}

// sitesWarning names the first few sites that fail or have dropped. It is nil if there are none.
func sitesWarning(sites []report.Site) *health.Warning {
	const mostNamed = 3
	var troubled []string
	for _, site := range sites {
		if site.Health == history.Failed || site.Health == history.Dropped {
			troubled = append(troubled, fmt.Sprintf("%s has %s", site.Name, site.Health))
		}
	}
	if len(troubled) == 0 {
		return nil
	}
	detail := strings.Join(troubled[:min(len(troubled), mostNamed)], ", ")
	if len(troubled) > mostNamed {
		detail += fmt.Sprintf(", and %d more", len(troubled)-mostNamed)
	}
	return new(health.SitesFailing.Warn(health.About{Detail: detail}))
}
