// Package config loads YAML files strictly. Every error is one line with the file, the line and the remedy.
package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
)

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
	root, err := file.parse(text)
	if err != nil {
		return nil, err
	}
	if root == nil {
		return file, nil
	}
	d := decoder{file: file}
	err = d.decode(root, reflect.ValueOf(target).Elem(), "")
	if err != nil {
		return nil, err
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
		key = key[:max(0, strings.LastIndexAny(key, ".["))]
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
