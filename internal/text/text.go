// Package text makes users' text safe to print in a log line, an error or an Event.
package text

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable returns a user's text as it is, or quoted if it is empty or could
// break a line or steer a terminal.
func Printable(text string) string {
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, isUnprintable) {
		return strconv.Quote(text)
	}
	return text
}

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }

// Shorten cuts text to at most limit bytes, ending it with "..." if it cuts.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-3], "") + "..."
}

// EventMessage returns text as one line that fits in an Event.
func EventMessage(text string) string {
	const limit = 1024
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "?"), isUnprintable)
	return Shorten(strings.Join(words, " "), limit)
}

// PrintableAt is [Printable] for one value of a map, and "" if there is none.
func PrintableAt(entries map[string]string, key string) string {
	if value, ok := entries[key]; ok {
		return Printable(value)
	}
	return ""
}
