package config

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/fabric"
)

type setter interface{ Set(string) error }

// scalarParser returns the function that parses text into target, or nil if target holds several values.
func scalarParser(target reflect.Value) func(string) error {
	switch value := target.Addr().Interface().(type) {
	case setter:
		return value.Set
	case encoding.TextUnmarshaler:
		return func(text string) error { return value.UnmarshalText([]byte(text)) }
	case *string:
		return into(value, func(text string) (string, error) { return text, nil })
	case *time.Duration:
		return into(value, fabric.ParseDuration)
	case *int:
		return into(value, parseInt)
	case *bool:
		return into(value, parseBool)
	}
	return nil
}

func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

func parseInt(text string) (int, error) {
	number, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number; write digits only", text)
	}
	return number, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is not a boolean; write true or false", text)
}
