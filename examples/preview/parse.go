package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

var (
	separator  = regexp.MustCompile(`^(---|\.\.\.)(\s|$)|^%YAML .*`)
	lineNumber = regexp.MustCompile(`line \d+`)
)

// part is the text of one document.
type part struct {
	text string
	// linesBefore turns the document's line numbers into the file's.
	linesBefore int
}

// split cuts a file into documents, so that a mistake in one does not hide the others.
func split(text string) []part {
	if parts := splitJSON(text); parts != nil {
		return parts
	}
	var parts []part
	var current part
	var start, position, lines int
	for line := range strings.Lines(text) {
		if marker := separator.FindString(line); marker != "" {
			current.text = text[start:position]
			parts = append(parts, current)
			// The next document starts on the marker's own line.
			current = part{linesBefore: lines}
			start = position + len(strings.TrimRight(marker, "\n"))
		}
		position += len(line)
		lines++
	}
	current.text = text[start:]
	return append(parts, current)
}

// splitJSON returns nil unless the text is JSON values in a row, as jq prints them.
func splitJSON(text string) []part {
	var parts []part
	var start, lines int
	decoder := json.NewDecoder(strings.NewReader(text))
	for {
		err := decoder.Decode(&json.RawMessage{})
		if errors.Is(err, io.EOF) {
			return parts
		}
		if err != nil {
			return nil
		}
		value := text[start:decoder.InputOffset()]
		parts = append(parts, part{text: value, linesBefore: lines})
		start += len(value)
		lines += strings.Count(value, "\n")
	}
}

// parse returns the document as JSON values, or nil if it is empty.
func (p part) parse() (any, error) {
	if strings.TrimSpace(p.text) == "" {
		return nil, nil
	}
	data := []byte(p.text)
	isJSON := json.Valid(data)

	// Only the tree of nodes has aliases as they are written, and both values of a repeated key.
	var tree yamlv3.Node
	treeErr := yamlv3.Unmarshal(data, &tree)
	mayHaveAliases := !isJSON && strings.Contains(p.text, "&") && strings.Contains(p.text, "*")
	if treeErr != nil && mayHaveAliases {
		return nil, p.explain(treeErr)
	}
	if limit := maxExpansion * len(data); expandedSize(&tree, limit, map[*yamlv3.Node]int{}) > limit {
		return nil, fmt.Errorf("its aliases make it more than %d times as large: write them out", maxExpansion)
	}

	unmarshal := yaml.Unmarshal
	if isJSON {
		unmarshal = utiljson.Unmarshal // YAML lacks some of JSON's escapes.
	}
	var value any
	if err := unmarshal(data, &value); err != nil {
		return nil, p.explain(err)
	}
	if key := lossyRepeat(&tree); key != nil {
		const repeated = `line %d: key %q already set, to another value: is a "---" or a "-" missing?`
		return nil, fmt.Errorf(repeated, p.linesBefore+key.Line, key.Value)
	}
	return value, nil
}

// explain gives a syntax error the file's line numbers, and its likely causes.
func (p part) explain(err error) error {
	message := strings.TrimPrefix(err.Error(), "error converting YAML to JSON: ")
	message = lineNumber.ReplaceAllStringFunc(message, func(match string) string {
		line, _ := strconv.Atoi(strings.TrimPrefix(match, "line ")) // The pattern has only digits there.
		return "line " + strconv.Itoa(p.linesBefore+line)
	})
	for _, cause := range []struct{ sign, hint string }{
		{"{{", "a Helm template must first go through helm template"},
		{"\n\t", "indent with spaces, not tabs"},
		{"\u00a0", "the text has no-break spaces, as if pasted from a web page"},
		{"```", "remove the Markdown fence"},
		{"\x00", "UTF-16 needs a byte-order mark: save the file as UTF-8"},
	} {
		if strings.Contains(p.text, cause.sign) {
			message += " (" + cause.hint + ")"
		}
	}
	return errors.New(oneLine(message))
}
