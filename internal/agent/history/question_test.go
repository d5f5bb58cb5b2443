package history

import (
	"strings"
	"testing"
	"time"
)

func TestAQuestionCoversADayUnlessItSaysOtherwise(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	var usual Question
	err := usual.Complete("2h", now)
	if err != nil || now.Sub(usual.To) != 2*time.Hour || usual.To.Sub(usual.From) != 24*time.Hour {
		t.Errorf("got %v to %v, %v", usual.From, usual.To, err)
	}
	for want, question := range map[string]Question{
		"must be before --until": {From: now.Add(-time.Hour)},
		"cannot be negative":     {Transfers: -1},
	} {
		err := question.Complete("2h", now)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
