package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const maxFileSize = 16 << 20

// readText returns a file as UTF-8 with Unix line ends.
func readText(name string, stdin io.Reader) (string, error) {
	in := stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", errors.Unwrap(err) // The caller names the file.
		}
		defer func() { _ = file.Close() }() // It was only read.
		in = file
	}
	raw, err := io.ReadAll(io.LimitReader(in, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(raw) > maxFileSize {
		return "", fmt.Errorf("is larger than %d MiB: split it", maxFileSize>>20)
	}
	text, err := toUTF8(raw)
	if err != nil {
		return "", err
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	// Files that were joined have a byte-order mark at the start of each.
	return strings.TrimPrefix(strings.ReplaceAll(text, "\n\uFEFF", "\n"), "\uFEFF"), nil
}

func toUTF8(raw []byte) (string, error) {
	var order binary.ByteOrder
	switch {
	case len(raw) < 2:
	case raw[0] == 0xFF && raw[1] == 0xFE, raw[0] != 0 && raw[1] == 0:
		order = binary.LittleEndian
	case raw[0] == 0xFE && raw[1] == 0xFF, raw[0] == 0 && raw[1] != 0:
		order = binary.BigEndian
	}
	if order == nil {
		for i, line := range bytes.Split(raw, []byte("\n")) {
			if !utf8.Valid(line) {
				return "", fmt.Errorf("line %d is neither UTF-8 nor UTF-16: save the file as UTF-8", i+1)
			}
		}
		return string(raw), nil
	}
	if len(raw)%2 != 0 {
		return "", errors.New("is UTF-16 that ends in the middle of a character")
	}
	units := make([]uint16, len(raw)/2)
	for i := range units {
		units[i] = order.Uint16(raw[2*i:])
	}
	return string(utf16.Decode(units)), nil
}
