package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// writeCSV writes a slice of structs. Its columns are the JSON keys, nested ones joined by dots, so that they are the same for all values.
func writeCSV(out io.Writer, rows any) error {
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
		return []string{key}, []string{csvCell(value)}
	}
	for field := range t.Fields() {
		var part reflect.Value
		if value.IsValid() {
			part = value.FieldByIndex(field.Index)
		}
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && name != "-" {
			moreKeys, moreCells := flatten(field.Type, part, strings.Trim(key+"."+name, "."))
			keys, cells = append(keys, moreKeys...), append(cells, moreCells...)
		}
	}
	return keys, cells
}

func csvCell(value reflect.Value) string {
	switch {
	case !value.IsValid():
		return ""
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanFloat():
		return strconv.FormatFloat(value.Float(), 'f', -1, 64)
	}
	text := fmt.Sprint(value)
	if list, isList := value.Interface().([]string); isList {
		text = strings.Join(list, " | ")
	} else if moment, isTime := value.Interface().(time.Time); isTime {
		text = yesOr(moment.IsZero(), "", moment.Format(time.RFC3339Nano))
	}
	// A spreadsheet would run it as a formula.
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}
