// Package wire defines what crosses between hosts: signed frames on ports, the messages
// between agents and controller, and the keys that protect both. docs/internals/protocol.md is its reference.
package wire

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const (
	keySize = 32
	maxKeys = 8
)

// Keys are the keys of a fabric. The first signs, and all verify.
type Keys struct {
	frame, agent, controller, site [][]byte
}

// NewKey returns a fresh key as it stands in a key file.
func NewKey() string {
	key := make([]byte, keySize)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key)
}

// WriteKeyFile creates a file with one fresh key, and never overwrites one.
func WriteKeyFile(path string) error { return WriteNewFile(path, NewKey()+"\n") }

// WriteNewFile creates a file that only its owner can read.
func WriteNewFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists and may be in use; keep it, or choose another name", path)
	}
	if err != nil {
		return fmt.Errorf("%w; choose a directory that exists and that you can write to", err)
	}
	_, err = file.WriteString(text)
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// ParseKeys reads the text of a key file: one key a line, with blank lines and # comments.
// Its errors start with the file's name, and never quote the text.
func ParseKeys(name string, text []byte) (*Keys, error) {
	const remedy = "copy the fabric's key file here, or start a new fabric with `lightpath keygen FILE`"
	keys := &Keys{}
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		secret, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(secret) != keySize {
			return nil, fmt.Errorf("%s:%d: not a Lightpath key, which is 44 characters of base64; %s", name, i+1, remedy)
		}
		if len(keys.frame) == maxKeys {
			return nil, fmt.Errorf("%s:%d: more than %d keys; remove those that no host signs with", name, i+1, maxKeys)
		}
		keys.frame = append(keys.frame, derive(secret, "lightpath frames"))
		keys.agent = append(keys.agent, derive(secret, "lightpath tls agent"))
		keys.controller = append(keys.controller, derive(secret, "lightpath tls controller"))
		keys.site = append(keys.site, derive(secret, "lightpath tls site"))
	}
	if len(keys.frame) == 0 {
		return nil, fmt.Errorf("%s holds no key; %s", name, remedy)
	}
	return keys, nil
}

func derive(secret []byte, purpose string) []byte {
	key, err := hkdf.Key(sha256.New, secret, nil, purpose, keySize)
	if err != nil {
		panic(err) // Only for lengths that SHA-256 cannot give.
	}
	return key
}
