package api

import (
	"fmt"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// explainMalformed gives the remedy for the malformed values that a person may have typed.
// The library's own detail is only "validation failed".
func explainMalformed(_ huma.Context, _ string, body any) (any, error) {
	refusal, refused := body.(*huma.ErrorModel)
	if !refused {
		return body, nil
	}
	for _, fault := range refusal.Errors {
		switch fault.Location {
		case "body.start", "body.end":
			const remedy = "write it like 2027-01-31T22:00:00Z, with a year of four digits"
			fault.Message = fmt.Sprintf("the %s is not a time; %s", strings.TrimPrefix(fault.Location, "body."), remedy)
			refusal.Detail = fault.Message
		case userLocation:
			refusal.Detail = fault.Message
		}
	}
	return refusal, nil
}
