package wire

// Versions is a range of protocol versions.
type Versions struct {
	Min uint8 `json:"min" cbor:"1,keyasint"`
	Max uint8 `json:"max" cbor:"2,keyasint"`
}

// What this build speaks. Adding a field needs no new version, since unknown fields are ignored.
var (
	// Spoken is the protocol with the controller.
	Spoken = Versions{Min: 1, Max: 1}
	// SpokenOnPorts is the protocol between agents.
	SpokenOnPorts = Versions{Min: 2, Max: 2}
)

// Shared returns the highest version in both ranges.
func (v Versions) Shared(other Versions) (version uint8, ok bool) {
	version = min(v.Max, other.Max)
	return version, version >= max(v.Min, other.Min)
}
