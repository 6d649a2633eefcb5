package main

import (
	"reflect"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
)

// maxExpansion is how many times larger its aliases may make a document. The YAML
// libraries bound the number of values that aliases add, but not their length.
const maxExpansion = 32

// expandedSize returns about the length of a node with its aliases written out, or
// some number past the limit. anchors has the sizes of the nodes that aliases can name.
func expandedSize(node *yamlv3.Node, limit int, anchors map[*yamlv3.Node]int) int {
	if node.Alias != nil {
		size, isComplete := anchors[node.Alias]
		if !isComplete {
			return limit + 1 // The alias is inside its own anchor, and so has no end.
		}
		return size
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size += expandedSize(child, limit, anchors)
		if size > limit {
			return size
		}
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}

// lossyRepeat returns the first key whose repeat would lose an object or a port. Other
// repeats, which charts often have among their labels, go to the last value as in kubectl.
func lossyRepeat(node *yamlv3.Node) *yamlv3.Node {
	if node.Kind == yamlv3.MappingNode {
		guarded := []string{
			"apiVersion",
			"kind",
			"metadata",
			"spec",
			"selector",
			"containers",
			"ports",
			"port",
			"containerPort",
			"protocol",
		}
		values := map[string]*yamlv3.Node{}
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := pair[0], pair[1]
			if earlier := values[key.Value]; earlier != nil && slices.Contains(guarded, key.Value) &&
				!sameValue(earlier, value) {
				return key
			}
			values[key.Value] = value
		}
	}
	for _, child := range node.Content {
		if key := lossyRepeat(child); key != nil {
			return key
		}
	}
	return nil
}

func sameValue(a, b *yamlv3.Node) bool { return reflect.DeepEqual(plainValue(a), plainValue(b)) }

// plainValue returns what a node says, without its style or the order of its keys.
// Node.Decode would do that too, but makes an error for every pair of repeated keys.
func plainValue(node *yamlv3.Node) any {
	switch node.Kind {
	case yamlv3.AliasNode:
		return plainValue(node.Alias)
	case yamlv3.MappingNode:
		entries := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			entries[pair[0].Value] = plainValue(pair[1])
		}
		return entries
	case yamlv3.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = plainValue(item)
		}
		return items
	default:
		return node.ShortTag() + " " + node.Value
	}
}
