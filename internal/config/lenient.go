package config

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// This file reads what people type or save and the YAML library refuses, where the meaning is plain.

var (
	commentStart   = regexp.MustCompile(`(^|[ \t])#`)
	newerVersion   = regexp.MustCompile(`^%YAML[ \t]+1\.2`)
	loneDash       = regexp.MustCompile(`^-[,\]}]`)
	lastColon      = regexp.MustCompile(`^:[ \t]*[,}]`)
	closingBracket = regexp.MustCompile(`^\t[ \t]*[\]}]`)
)

// isUnprintable finds what the library refuses even in a comment, or takes for a line break.
func isUnprintable(char rune) bool {
	if char < utf8.RuneSelf {
		return unicode.IsControl(char) && char != '\t' && char != '\n'
	}
	return unicode.IsControl(char) || strings.ContainsRune("\u2028\u2029\ufffe\uffff", char)
}

// printable lets comments hold any bytes, such as Latin-1. Those that are not UTF-8 become U+FFFD.
func (f *File) printable(text []byte) ([]byte, error) {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		at := bytes.IndexFunc(line, isUnprintable)
		if at >= 0 && !commentStart.Match(line[:at]) {
			char, _ := utf8.DecodeRune(line[at:])
			return nil, f.errorAt(number, "this line has the control character %U; remove it, or give a text file", char)
		}
	}
	return bytes.Map(func(char rune) rune {
		if isUnprintable(char) {
			return utf8.RuneError
		}
		return char
	}, text), nil
}

// respell writes the place at which the library stopped in a way that it takes. It returns nil for a real fault.
func respell(text []byte, fault *yaml.LoadError) []byte {
	at := offsetOf(text, fault.Mark)
	rest := text[at:]
	replace := func(size int, with string) []byte { return slices.Concat(text[:at], []byte(with), rest[size:]) }
	char, size := utf8.DecodeRune(rest)
	inAnchor := strings.HasSuffix(fault.ContextMsg, " an anchor") || strings.HasSuffix(fault.ContextMsg, " an alias")
	switch {
	case newerVersion.Match(rest):
		return replace(len(newerVersion.Find(rest)), "%YAML 1.1")
	case char == '#' && strings.Contains(fault.Message, "without preceding whitespace"):
		return replace(0, " ")
	case loneDash.Match(rest):
		return replace(1, "'-'")
	case closingBracket.Match(rest):
		return replace(1, " ")
	case lastColon.Match(rest) && bytes.HasSuffix(text[:at], []byte(":")):
		// An IPv6 address, as in {dst: 2001:db8::}.
		start := 1 + bytes.LastIndexAny(text[:at], " \t\n")
		return slices.Concat(text[:start], []byte("'"), text[start:at], []byte(":'"), rest[1:])
	case inAnchor && size > 1 && unicode.IsLetter(char):
		return replace(size, fmt.Sprintf("_%x_", char))
	}
	return nil
}

// offsetOf counts bytes, where a mark counts lines and characters.
func offsetOf(text []byte, mark yaml.Mark) int {
	offset := 0
	for line := 1; line < mark.Line; line++ {
		offset += bytes.IndexByte(text[offset:], '\n') + 1
	}
	for column := 1; column < mark.Column; column++ {
		_, size := utf8.DecodeRune(text[offset:])
		offset += size
	}
	return offset
}

// isUnwritten tells a value that was left out from one written as ~ or null.
func isUnwritten(node *yaml.Node) bool { return isEmpty(node) && node.Value == "" }

// splitAtColon reads {1:a/eth1} as a key and its value. To YAML it is a key alone.
func splitAtColon(mapping, name, value *yaml.Node) (newName, newValue *yaml.Node) {
	before, after, _ := strings.Cut(name.Value, ":")
	if mapping.Style&yaml.FlowStyle == 0 || name.Style != 0 || after == "" || !isUnwritten(value) {
		return name, value
	}
	return textAt(name.Line, strings.TrimSpace(before)), textAt(name.Line, after)
}

// joinWithColon reads the last item of [scp, file, host:] as text. To YAML it is a section with one empty key.
func joinWithColon(item *yaml.Node) *yaml.Node {
	if item.Kind != yaml.MappingNode || item.Style&yaml.FlowStyle == 0 || len(item.Content) != 2 {
		return item
	}
	name := item.Content[0]
	value := item.Content[1]
	hasBraces := name.Line != item.Line || name.Column != item.Column
	if hasBraces || name.Kind != yaml.ScalarNode || !isUnwritten(value) {
		return item
	}
	return textAt(item.Line, name.Value+":")
}

func textAt(line int, text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text, Line: line}
}
