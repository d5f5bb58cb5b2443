// Package config loads YAML files strictly. Every error is one line with the file, the line and the remedy.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"lightpath/internal/fabric"
)

const maxFileSize = 4 * fabric.MiB

// File remembers where each setting stood, for errors found after loading.
// The nil File stands for no file.
type File struct {
	path  string
	lines map[string]int
}

// Load reads a YAML file over the defaults in target, a pointer to a struct with yaml tags.
// A setting whose type has the method Set(string) error is parsed by it, as its flag would be.
func Load(path string, target any) (*File, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("config file: %w", err)
	}
	file := &File{path: path, lines: map[string]int{}}
	tree, err := parser.ParseBytes(text, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		if before, _, pasted := bytes.Cut(text, []byte("\u00a0")); pasted {
			return nil, file.errorAt(1+bytes.Count(before, []byte("\n")), "this line has a no-break space, as text from a web page may; type plain spaces instead")
		}
		return nil, file.errorAt(syntax.GetToken().Position.Line, "%s; correct the YAML, and indent with spaces", syntax.GetMessage())
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	walk := newDecoder(file)
	for _, document := range tree.Docs {
		if isEmpty(document.Body) {
			continue
		}
		if len(file.lines) > 0 {
			return nil, file.errorAt(lineOf(document.Body), "a second document starts here; remove the --- above it")
		}
		if err := walk.decode(document.Body, reflect.ValueOf(target).Elem(), ""); err != nil {
			return nil, err
		}
	}
	return file, nil
}

// Has reports whether the file holds a setting, named like switches[0].ports.
func (f *File) Has(key string) bool { return f != nil && f.lines[key] > 0 }

// Empty reports whether the file holds no setting at all.
func (f *File) Empty() bool { return f != nil && len(f.lines) == 0 }

// Errorf blames a setting, or the nearest enclosing one that the file holds.
func (f *File) Errorf(key, format string, args ...any) error {
	for key != "" && !f.Has(key) {
		key = key[:max(0, bytes.LastIndexAny([]byte(key), ".["))]
	}
	if key == "" {
		return fmt.Errorf("%s: %w", f.path, fmt.Errorf(format, args...))
	}
	return f.errorAt(f.lines[key], format, args...)
}

// Resolve makes a path that was written in the file relative to the file.
func (f *File) Resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(f.path), path)
}

func (f *File) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.path, line, fmt.Errorf(format, args...))
}

// ReadText reads a small file that a person wrote, with or without a byte-order mark.
func ReadText(path string) ([]byte, error) { return ReadLargeText(path, maxFileSize) }

// ReadLargeText is ReadText with another limit. Lines end in \n, however they ended in the file.
func ReadLargeText(path string, limit fabric.Size) ([]byte, error) {
	tooLarge := fmt.Errorf("%s is larger than the limit of %v; check the path, or give a part of it", path, limit)
	if info, err := os.Stat(path); err == nil && info.Size() > int64(limit) {
		return nil, tooLarge
	}
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	}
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
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), nil
}

// ReadSecret reads a file that holds one password or token.
func ReadSecret(path string) (string, error) {
	text, err := ReadText(path)
	if err != nil {
		return "", err
	}
	secret := bytes.TrimSpace(text)
	if len(secret) == 0 || len(secret) > 200 || bytes.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return "", fmt.Errorf("%s must hold one line of 1 to 200 bytes; `lightpath keygen FILE` writes a good one", path)
	}
	return string(secret), nil
}
