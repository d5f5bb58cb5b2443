package controller

import (
	"context"
	"time"

	"lightpath/internal/campaign"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

// runCampaign tries again after any trouble, which must not end the controller. It runs whether or not this one leads.
func (c *controller) runCampaign(ctx context.Context) {
	for ; ctx.Err() == nil; daemon.Sleep(ctx, 10*time.Second) {
		if err := campaign.Run(ctx, c.config.campaign, c.log, func() { c.campaignTrouble.Store(nil) }); ctx.Err() == nil {
			warning := health.CampaignStopped.Warn(health.About{Detail: err.Error()})
			if before := c.campaignTrouble.Swap(&warning); before == nil || *before != warning {
				c.journal.Warn(warning)
			}
		}
	}
}
