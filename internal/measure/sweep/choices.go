package sweep

import (
	"errors"
	"time"

	"lightpath/internal/measure/throughput"
)

// Choices are a sweep as a person asks for it.
type Choices struct {
	Grid
	// Preset, if set, replaces the grid.
	Preset  string
	Request bool
	// OmitGiven says that the warm-up has been chosen, even if as none.
	OmitGiven bool
}

// Plan checks the choices against the options that all cells share.
func (c Choices) Plan(options throughput.Options) (Plan, error) {
	settings, err := c.Settings()
	if c.Preset != "" {
		settings, err = Preset(c.Preset)
	}
	if err != nil {
		return Plan{}, err
	}
	if options.Duration == 0 && options.Bytes == 0 && options.Blocks == 0 {
		return Plan{}, errors.New("each test of a sweep must end; give --time above 0")
	}
	warmUp := options.Duration >= time.Second && !c.Request && !c.OmitGiven
	return Plan{Settings: settings, Request: c.Request, WarmUp: warmUp}, nil
}
