package wire

// Versions is a range of protocol versions.
type Versions struct {
	Min uint8 `json:"min" cbor:"1,keyasint"`
	Max uint8 `json:"max" cbor:"2,keyasint"`
}

// Spoken is what this build speaks. Adding a field needs no new version, since unknown fields are ignored.
var Spoken = Versions{Min: 1, Max: 1}

// Shared returns the highest version in both ranges.
func (v Versions) Shared(other Versions) (version uint8, ok bool) {
	version = min(v.Max, other.Max)
	return version, version >= max(v.Min, other.Min)
}
