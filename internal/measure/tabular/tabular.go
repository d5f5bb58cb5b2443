// Package tabular writes results as CSV, with the same names as their JSON.
package tabular

import (
	"encoding/csv"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// WriteCSV writes a slice of structs. Its columns are the JSON keys, nested ones joined by dots.
// They go by the type, so that they are the same for all values.
func WriteCSV(out io.Writer, rows any) error {
	list := reflect.ValueOf(rows)
	headings, _ := flatten(list.Type().Elem(), reflect.Value{}, "")
	writer := csv.NewWriter(out)
	_ = writer.Write(headings) // Error tells of any failure.
	for _, row := range list.Seq2() {
		_, cells := flatten(row.Type(), row, "")
		_ = writer.Write(cells)
	}
	writer.Flush()
	return writer.Error()
}

// flatten takes an invalid value for one that is missing.
func flatten(t reflect.Type, value reflect.Value, key string) (keys, cells []string) {
	switch {
	case t.Kind() == reflect.Pointer:
		return flatten(t.Elem(), reflect.Indirect(value), key)
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.String:
		return nil, nil
	case t.Kind() != reflect.Struct || t == reflect.TypeFor[time.Time]():
		return []string{key}, []string{cellOf(value)}
	}

	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" {
			continue
		}
		var part reflect.Value
		if value.IsValid() {
			part = value.FieldByIndex(field.Index)
		}
		moreKeys, moreCells := flatten(field.Type, part, strings.Trim(key+"."+name, "."))
		keys = append(keys, moreKeys...)
		cells = append(cells, moreCells...)
	}
	return keys, cells
}

func cellOf(value reflect.Value) string {
	switch {
	case !value.IsValid():
		return ""
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanFloat():
		return strconv.FormatFloat(value.Float(), 'f', -1, 64)
	}
	text := textOf(value.Interface())
	// A spreadsheet would run it as a formula.
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}

func textOf(value any) string {
	switch value := value.(type) {
	case []string:
		return strings.Join(value, " | ")
	case time.Time:
		if value.IsZero() {
			return ""
		}
		return value.Format(time.RFC3339Nano)
	}
	return fmt.Sprint(value)
}
