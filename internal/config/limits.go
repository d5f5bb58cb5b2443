package config

import (
	"bytes"

	"go.yaml.in/yaml/v4"

	"lightpath/internal/fabric"
)

// docs/reference/limits.md states these limits.
const (
	maxFileSize  = 4 * fabric.MiB
	maxValues    = 200_000
	maxValueSize = 16 * fabric.KiB
	maxDepth     = 32
	maxKeySize   = 1024
)

const (
	// maxDirectives is low because the library holds each %TAG against all before it.
	maxDirectives = 100
	// maxReparsed is how many bytes may be parsed again after respelling.
	maxReparsed = 256 << 10
)

// checkEntries bounds the parser's work, since it builds a whole tree before anything can be counted.
func (f *File) checkEntries(text []byte) error {
	var number, entries, directives int
	for line := range bytes.Lines(text) {
		number++
		entries += countEntries(line)
		if line[0] == '%' {
			directives++
		}
		if entries > maxValues {
			return f.tooManyValues(number)
		}
		if directives > maxDirectives {
			return f.errorAt(number, "more than %d lines start with %%; remove them", maxDirectives)
		}
	}
	return nil
}

// countEntries counts the signs of which each entry of a list or a section needs one.
func countEntries(line []byte) (entries int) {
	for i, char := range line {
		switch char {
		case ',', '[', '{':
			entries++
		case '-', '?', ':':
			if i+1 == len(line) || line[i+1] <= ' ' {
				entries++
			}
		}
	}
	return entries
}

func (f *File) tooManyValues(line int) error {
	return f.errorAt(line, "the file has more than %d values; remove some, or aliases and ranges that repeat", maxValues)
}

// usage is what a file has taken of the limits. An alias counts as all that it stands for, each time.
type usage struct {
	values int
	text   fabric.Size
}

// count adds a node to the usage, and refuses the one that is too much.
func (d *decoder) count(node *yaml.Node) error {
	size := fabric.Size(len(node.Value))
	d.used.values++
	d.used.text += size
	switch {
	case size > maxValueSize:
		return d.file.errorAt(node.Line, "this value is longer than %v; shorten it, or close its quotes", maxValueSize)
	case d.depth > maxDepth:
		return d.file.errorAt(node.Line, "%w", errTooDeep)
	case d.used.values > maxValues:
		return d.file.tooManyValues(node.Line)
	case d.used.text > maxFileSize:
		return d.file.errorAt(node.Line, "aliases make the file larger than %v; remove those that repeat", maxFileSize)
	}
	return nil
}
