// Package polatis drives HUBER+SUHNER Polatis switches, over SCPI or NETCONF. A switch of N x M has
// the ingress fibres 1 to N, and the egress fibres N+1 to N+M.
package polatis

import (
	"errors"
	"fmt"
	"regexp"

	"lightpath/internal/controller/driver"
)

var (
	reconfigurablePattern = regexp.MustCompile(`\dxCC\b`)
	errReconfigurable     = errors.New(
		"this driver does not support switches with reconfigurable ports; use `driver: exec`")
)

// identify works out the usual cabling. The offset stands in for a size that is unknown, and so zero.
func identify(model string, ingresses, egresses, offset int) (driver.Identity, error) {
	switch {
	case reconfigurablePattern.MatchString(model):
		return driver.Identity{}, errReconfigurable
	case offset != 0 && ingresses != 0 && offset != ingresses:
		return driver.Identity{}, fmt.Errorf(
			"it has %d ingress fibres; remove `egress_offset`, and name other cabling under `fibres`", ingresses)
	case offset != 0 && ingresses == 0:
		return driver.Identity{Model: model, EgressOffset: offset}, nil
	case ingresses == 0:
		return driver.Identity{}, errors.New(
			"it does not report its size; set `egress_offset` to its number of ingress fibres")
	}
	has := func(f driver.Fibre) bool {
		return f.From <= ingresses && f.To > ingresses && f.To <= ingresses+egresses
	}
	return driver.Identity{Model: model, EgressOffset: ingresses, Has: has}, nil
}
