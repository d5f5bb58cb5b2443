package config

import (
	"fmt"

	"lightpath/internal/wire"
)

// ReadKeys loads a key file.
func ReadKeys(path string) (*wire.Keys, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	return wire.ParseKeys(path, text)
}
