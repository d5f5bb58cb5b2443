package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Origin knows whether each setting came from a flag or from a file, so that an error can point at it.
type Origin struct {
	file  *File
	flags []string
}

// FlagError is a fault in the command line itself.
type FlagError struct{ error }

// Overlay copies the settings with the given keys from flags into target, over what file put there.
func Overlay[T any](target *T, file *File, flags T, keys []string) Origin {
	for field, value := range reflect.ValueOf(flags).Fields() {
		if slices.Contains(keys, field.Tag.Get("yaml")) {
			reflect.ValueOf(target).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
	return Origin{file, keys}
}

// Errorf blames a setting whose value can never be right.
func (o Origin) Errorf(key, format string, args ...any) error {
	err := o.Blame(key, fmt.Errorf(format, args...))
	if o.isFlag(key) {
		return FlagError{err}
	}
	return err
}

// Blame points an error at a setting.
func (o Origin) Blame(key string, err error) error {
	if o.isFlag(key) {
		return fmt.Errorf("--%s: %w", strings.ReplaceAll(key, "_", "-"), err)
	}
	return o.file.Errorf(key, "%s: %w", key, err)
}

func (o Origin) isFlag(key string) bool { return o.file == nil || slices.Contains(o.flags, key) }
