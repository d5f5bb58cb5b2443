package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

var errTooDeep = fmt.Errorf("lists and sections are nested more than %d deep; remove some levels", maxDepth)

func checkDepth(depth int, _ *yaml.DepthContext) error {
	if depth > maxDepth {
		return errTooDeep
	}
	return nil
}

// parse returns the tree of the file's one document, or nil if that is empty.
func (f *File) parse(text []byte) (*yaml.Node, error) {
	err := f.checkEntries(text)
	if err != nil {
		return nil, err
	}
	text, err = f.printable(text)
	if err != nil {
		return nil, err
	}
	for parsed := len(text); ; parsed += len(text) {
		root, err := f.parseStrictly(text)
		fault, isSyntax := errors.AsType[*yaml.LoadError](err)
		if !isSyntax {
			return root, err
		}
		respelled := respell(text, fault)
		if respelled == nil || parsed > maxReparsed {
			return nil, f.syntaxError(text, fault)
		}
		text = respelled
	}
}

func (f *File) parseStrictly(text []byte) (*yaml.Node, error) {
	limits := loaderlimits.New(loaderlimits.DepthFunc(checkDepth))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(limits))
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for {
		var document yaml.Node
		err := loader.Load(&document)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err != nil {
			return nil, err
		}
		body := document.Content[0]
		if isEmpty(body) {
			continue
		}
		if root != nil {
			return nil, f.errorAt(body.Line, "a second document starts here; remove the --- above it")
		}
		root = body
	}
}

func (f *File) syntaxError(text []byte, fault *yaml.LoadError) error {
	line := fault.Mark.Line
	cause := fault.Message
	start := fault.ContextMark.Line
	if cause == errTooDeep.Error() {
		return f.errorAt(line, "%w", errTooDeep)
	}
	before, _, pasted := bytes.Cut(text, []byte("\u00a0"))
	if pasted {
		const problem = "this line has a no-break space, as text from a web page may; type plain spaces instead"
		return f.errorAt(1+bytes.Count(before, []byte("\n")), problem)
	}
	if strings.Contains(cause, "cannot start any token") {
		char, _ := utf8.DecodeRune(text[offsetOf(text, fault.Mark):])
		if char == '\t' {
			return f.errorAt(line, "this line is indented with a tab; indent with spaces")
		}
		return f.errorAt(line, "no key or value may start with %q; remove it, or quote the text", char)
	}

	// The library misses a colon, a quote or a bracket only further down, or at the end of the file.
	leftOpen := strings.Contains(fault.ContextMsg, "simple key") || strings.Contains(fault.ContextMsg, "quoted")
	if leftOpen {
		line = start
	} else if strings.Contains(fault.ContextMsg, "a flow") && start != line {
		cause += fmt.Sprintf(" for the bracket in line %d", start)
	}
	const remedy = "correct the YAML, indent with spaces, and quote values that start with a sign such as [ or *"
	return f.errorAt(line, "%.200s; %s", cause, remedy)
}
