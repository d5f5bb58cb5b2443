package controller

import (
	"testing"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/report"
)

func TestOneWarningNamesAFewTroubledSites(t *testing.T) {
	sites := []report.Site{
		{Name: "a", Health: history.Failed}, {Name: "b", Health: history.Failed}, {Name: "c", Health: history.Dropped},
		{Name: "d", Health: history.Dropped}, {Name: "e", Health: history.Low}, {Name: "f", Health: history.OK},
	}
	const want = "of the campaign's sites, a has failed, b has failed, c has dropped, and 1 more"
	warning := sitesWarning(sites)
	if warning == nil || warning.Cause != want {
		t.Errorf("got %v, want %q", warning, want)
	}
	warning = sitesWarning(sites[4:])
	if warning != nil {
		t.Errorf("sites that work give %v", warning)
	}
}
