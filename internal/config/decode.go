package config

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// decoder fills Go values from the YAML library's tree. The library's own decoder knows neither the Set methods
// of flags nor the short forms of lists and sections, and does not keep the lines.
type decoder struct {
	file  *File
	used  usage
	depth int
}

func isEmpty(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (d *decoder) decode(node *yaml.Node, target reflect.Value, key string) error {
	d.depth++
	defer func() { d.depth-- }()
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	err := d.count(node)
	if err != nil {
		return err
	}
	if node.Style&yaml.TaggedStyle != 0 {
		return d.file.errorAt(node.Line, "%q is an unsupported YAML tag; remove it, or quote the text", node.Tag)
	}
	if isEmpty(node) {
		return d.checkMayBeEmpty(target, key)
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}

	parse := scalarParser(target)
	switch {
	case parse != nil && target.Kind() == reflect.Map:
		return d.decodeFlagMap(node, target, key, parse)
	case parse != nil:
		return d.decodeScalar(node, key, parse)
	case target.Kind() == reflect.Slice:
		return d.decodeList(node, target, key)
	}
	return d.decodeMapping(node, target, key)
}

// checkMayBeEmpty lets a list or a section be empty. A blank value is more likely a template's unset variable.
func (d *decoder) checkMayBeEmpty(target reflect.Value, key string) error {
	kind := target.Kind()
	if kind == reflect.Slice || kind == reflect.Map || (kind == reflect.Struct && scalarParser(target) == nil) {
		return nil
	}
	return d.file.Errorf(key, "%s has no value; give one, or remove the key", key)
}

func (d *decoder) decodeScalar(node *yaml.Node, key string, parse func(string) error) error {
	if node.Kind != yaml.ScalarNode {
		return d.file.errorAt(node.Line, "%s takes one plain value; remove the list or the keys, or quote the text", key)
	}
	text := node.Value
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		text = strings.TrimRight(text, "\n")
	}
	err := parse(text)
	if err != nil {
		return d.file.errorAt(node.Line, "%s: %w", key, err)
	}
	return nil
}

// decodeFlagMap reads a map that a flag fills entry by entry. It may be written {eth1: 1gbit} or [eth1=1gbit].
func (d *decoder) decodeFlagMap(node *yaml.Node, target reflect.Value, key string, parse func(string) error) error {
	switch node.Kind {
	case yaml.MappingNode:
		return d.decodeMapping(node, target, key)
	case yaml.SequenceNode:
		for _, item := range node.Content {
			err := d.decode(item, target, key)
			if err != nil {
				return err
			}
		}
		return nil
	}
	// One item may be a range, and stand for many entries.
	before := target.Len()
	err := d.decodeScalar(node, key, parse)
	d.used.values += target.Len() - before
	if d.used.values > maxValues {
		return d.file.tooManyValues(node.Line)
	}
	return err
}

// decodeList takes a lone value as a list of one.
func (d *decoder) decodeList(node *yaml.Node, target reflect.Value, key string) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		itemKey := fmt.Sprintf("%s[%d]", key, i)
		d.file.lines[itemKey] = item.Line
		err := d.decode(joinWithColon(item), target.Index(i), itemKey)
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeMapping(node *yaml.Node, target reflect.Value, key string) error {
	if node.Kind != yaml.MappingNode {
		// A section whose first key is marked `bare` may be written as that key's value alone.
		if target.Kind() == reflect.Struct && target.Type().Field(0).Tag.Get("config") == "bare" {
			return d.decode(node, target.Field(0), key)
		}
		const problem = "%s takes entries of the form `key: value`, with a space after the colon"
		return d.file.errorAt(node.Line, problem, cmp.Or(key, "the file"))
	}
	decodeEntry := d.decodeField
	if target.Kind() == reflect.Map {
		decodeEntry = d.decodeMapEntry
	}
	for i := 0; i < len(node.Content); i += 2 {
		name, value := splitAtColon(node, node.Content[i], node.Content[i+1])
		if len(name.Value) > maxKeySize {
			return d.file.errorAt(name.Line, "this key is longer than %d bytes; shorten it", maxKeySize)
		}
		err := decodeEntry(name, value, target, strings.TrimPrefix(key+"."+name.Value, "."))
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeField(name, value *yaml.Node, target reflect.Value, key string) error {
	if name.Kind != yaml.ScalarNode {
		return d.file.errorAt(name.Line, "this key is not plain text; write it out, or quote it")
	}
	field, err := fieldNamed(target, name.Value)
	if err != nil {
		return d.file.errorAt(name.Line, "%w", err)
	}
	if d.file.Has(key) {
		return d.file.errorAt(name.Line, "%s is given twice; remove this one, or that in line %d", key, d.file.lines[key])
	}
	d.file.lines[key] = name.Line
	return d.decode(value, field, key)
}

func (d *decoder) decodeMapEntry(nameNode, valueNode *yaml.Node, target reflect.Value, key string) error {
	d.file.lines[key] = nameNode.Line
	name := reflect.New(target.Type().Key()).Elem()
	err := d.decode(nameNode, name, key)
	if err != nil {
		return err
	}
	if target.MapIndex(name).IsValid() {
		return d.file.errorAt(nameNode.Line, "%s is given twice; remove one", key)
	}
	if isEmpty(valueNode) {
		return d.file.errorAt(nameNode.Line, "%s has no value; give one, or remove it", key)
	}
	value := reflect.New(target.Type().Elem()).Elem()
	err = d.decode(valueNode, value, key)
	if err != nil {
		return err
	}
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	target.SetMapIndex(name, value)
	return nil
}

func fieldNamed(target reflect.Value, name string) (reflect.Value, error) {
	var known []string
	for field, value := range target.Fields() {
		tag := field.Tag.Get("yaml")
		if tag == "" {
			continue
		}
		if tag == name {
			return value, nil
		}
		known = append(known, tag)
	}
	return reflect.Value{}, unknownKey(name, known)
}

func unknownKey(name string, known []string) error {
	nearest, distance := "", 3
	for _, key := range known {
		edits := levenshtein.ComputeDistance(key, strings.ToLower(name))
		if edits < distance {
			nearest = key
			distance = edits
		}
	}
	if nearest != "" {
		return fmt.Errorf("unknown key %q; did you mean %q?", name, nearest)
	}
	return fmt.Errorf("unknown key %q; the keys here are %s", name, strings.Join(known, ", "))
}
