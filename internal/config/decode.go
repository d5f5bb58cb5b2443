package config

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml/ast"

	"lightpath/internal/fabric"
)

// maxNodes stops aliases from multiplying a small file into an endless one.
const maxNodes = 500_000

// decoder fills Go values from the YAML library's syntax tree. The library's own decoder drops the
// line of a value that fails to parse, and turns 1.10 or 0x10 into other text.
type decoder struct {
	file    *File
	anchors map[string]ast.Node
	visited int
}

func newDecoder(file *File) *decoder { return &decoder{file: file, anchors: map[string]ast.Node{}} }

type setter interface{ Set(string) error }

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

func isEmpty(node ast.Node) bool {
	return node == nil || node.Type() == ast.NullType || node.Type() == ast.CommentType || node.Type() == ast.DirectiveType
}

func (d *decoder) decode(node ast.Node, target reflect.Value, key string) error {
	if d.visited++; d.visited > maxNodes {
		return d.file.errorAt(lineOf(node), "more than %d values; remove aliases that repeat", maxNodes)
	}
	switch wrapper := node.(type) {
	case *ast.AnchorNode:
		d.anchors[wrapper.Name.GetToken().Value] = wrapper.Value
		return d.decode(wrapper.Value, target, key)
	case *ast.AliasNode:
		anchored, ok := d.anchors[wrapper.Value.GetToken().Value]
		if !ok {
			return d.file.errorAt(lineOf(node), "%s has no anchor above it; quote it if it is text", wrapper)
		}
		return d.decode(anchored, target, key)
	}
	// A list or a section may be empty. A blank value is more likely a template's variable that was never set.
	if kind := target.Kind(); isEmpty(node) && (kind == reflect.Slice || kind == reflect.Map || (kind == reflect.Struct && scalarParser(target) == nil)) {
		return nil
	} else if isEmpty(node) {
		return d.file.Errorf(key, "%s has no value; give one, or remove the key", key)
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	// A map that a flag fills entry by entry may be written either way: {eth1: 1gbit} or [eth1=1gbit].
	_, isMapping := node.(ast.MapNode)
	parse := scalarParser(target)
	if list, isList := node.(*ast.SequenceNode); isList && parse != nil && target.Kind() == reflect.Map {
		for _, item := range list.Values {
			if err := d.decode(item, target, key); err != nil {
				return err
			}
		}
		return nil
	}
	if parse != nil && (!isMapping || target.Kind() != reflect.Map) {
		text, ok := scalarText(node)
		if !ok {
			return d.file.errorAt(lineOf(node), "%s takes one plain value; remove the list or the keys, or quote the text", key)
		}
		if err := parse(text); err != nil {
			return d.file.errorAt(lineOf(node), "%s: %w", key, err)
		}
		return nil
	}
	if target.Kind() == reflect.Slice {
		return d.decodeList(node, target, key)
	}
	return d.decodeMapping(node, target, key)
}

// decodeList takes a lone value as a list of one.
func (d *decoder) decodeList(node ast.Node, target reflect.Value, key string) error {
	items := []ast.Node{node}
	if list, ok := node.(*ast.SequenceNode); ok {
		items = list.Values
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		itemKey := fmt.Sprintf("%s[%d]", key, i)
		d.file.lines[itemKey] = lineOf(item)
		if err := d.decode(item, target.Index(i), itemKey); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeMapping(node ast.Node, target reflect.Value, key string) error {
	mapping, ok := node.(ast.MapNode)
	// A section whose first key is marked `bare` may be written as that key's value alone.
	if !ok && target.Kind() == reflect.Struct && target.Type().Field(0).Tag.Get("config") == "bare" {
		return d.decode(node, target.Field(0), key)
	} else if !ok {
		return d.file.errorAt(lineOf(node), "%s takes entries of the form `key: value`, with a space after the colon", cmp.Or(key, "the file"))
	}
	for entry := mapping.MapRange(); entry.Next(); {
		name, _ := scalarText(entry.Key())
		entryKey := strings.TrimPrefix(key+"."+name, ".")
		d.file.lines[entryKey] = lineOf(entry.Key())
		var err error
		if target.Kind() == reflect.Map {
			err = d.decodeMapEntry(entry.Key(), entry.Value(), target, entryKey)
		} else if field, problem := fieldNamed(target, name); problem != nil {
			err = d.file.errorAt(lineOf(entry.Key()), "%w", problem)
		} else {
			err = d.decode(entry.Value(), field, entryKey)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeMapEntry(keyNode, valueNode ast.Node, target reflect.Value, key string) error {
	name, value := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
	if err := d.decode(keyNode, name, key); err != nil {
		return err
	}
	if isEmpty(valueNode) {
		return d.file.errorAt(lineOf(keyNode), "%s has no value; give one, or remove it", key)
	}
	if err := d.decode(valueNode, value, key); err != nil {
		return err
	}
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	if target.MapIndex(name).IsValid() {
		return d.file.errorAt(lineOf(keyNode), "%s is given twice; remove one", key)
	}
	target.SetMapIndex(name, value)
	return nil
}

func fieldNamed(target reflect.Value, name string) (reflect.Value, error) {
	var known []string
	nearest, distance := "", 3
	for field, value := range target.Fields() {
		tag := field.Tag.Get("yaml")
		if tag == "" {
			continue
		}
		if tag == name {
			return value, nil
		}
		known = append(known, tag)
		if edits := levenshtein.ComputeDistance(tag, strings.ToLower(name)); edits < distance {
			nearest, distance = tag, edits
		}
	}
	if nearest != "" {
		return reflect.Value{}, fmt.Errorf("unknown key %q; did you mean %q?", name, nearest)
	}
	return reflect.Value{}, fmt.Errorf("unknown key %q; the keys here are %s", name, strings.Join(known, ", "))
}

func scalarText(node ast.Node) (string, bool) {
	switch node.(type) {
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return node.GetToken().Value, true
	}
	return "", false
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// scalarParser returns the function that parses text into target, or nil if target holds several values.
func scalarParser(target reflect.Value) func(string) error {
	switch value := target.Addr().Interface().(type) {
	case setter:
		return value.Set
	case encoding.TextUnmarshaler:
		return func(text string) error { return value.UnmarshalText([]byte(text)) }
	case *string:
		return func(text string) error { *value = text; return nil }
	case *time.Duration:
		return func(text string) (err error) { *value, err = fabric.ParseDuration(text); return err }
	case *int:
		return func(text string) (err error) {
			if *value, err = strconv.Atoi(text); err != nil {
				return fmt.Errorf("%q is not a whole number; write digits only", text)
			}
			return nil
		}
	case *bool:
		return func(text string) error {
			var known bool
			if *value, known = booleans[strings.ToLower(text)]; !known {
				return fmt.Errorf("%q is not a truth value; write true or false", text)
			}
			return nil
		}
	}
	return nil
}
