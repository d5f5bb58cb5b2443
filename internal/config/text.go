package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"lightpath/internal/fabric"
)

// ReadText reads a small file that a person wrote, with or without a byte-order mark.
func ReadText(path string) ([]byte, error) { return ReadLargeText(path, maxFileSize) }

// ReadLargeText is ReadText with another limit. Lines end in \n, however they ended in the file.
func ReadLargeText(path string, limit fabric.Size) ([]byte, error) {
	tooLarge := fmt.Errorf("%s is larger than the limit of %v; check the path, or give a part of it", path, limit)
	info, err := os.Stat(path)
	if err == nil && info.Size() > int64(limit) {
		return nil, tooLarge
	}
	text, err := readUpTo(path, int64(limit)+1)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist; check the path", path)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s may not be read by this user; use sudo, or change the file's owner", path)
	case err != nil:
		return nil, fmt.Errorf("%w; give the path of a text file", err)
	case len(text) > int(limit):
		return nil, tooLarge
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	return io.ReadAll(io.LimitReader(decoded, limit))
}

// ReadSecret reads a file that holds one password or token.
func ReadSecret(path string) (string, error) {
	text, err := ReadText(path)
	if err != nil {
		return "", err
	}
	secret := bytes.TrimSpace(text)
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	if len(secret) == 0 || len(secret) > 200 || bytes.ContainsFunc(secret, isControl) {
		return "", fmt.Errorf("%s must hold one line of 1 to 200 bytes; put only the password or token in it", path)
	}
	return string(secret), nil
}
