package svckit

// Field names a part of a Service by its path. It is usually one of these:
//
//   - a spec field by its name in JSON, such as "spec.sessionAffinity";
//   - a whole map, such as "metadata.labels";
//   - one key of a map, such as "metadata.labels[app]";
//   - in an option, every key that has a prefix, such as "metadata.labels[example.com/*]".
//
// The package plan has an alias of it, its constants, and the function FieldKey. A spec
// field that is newer than svckit has no constant, and can be written out: Field("spec.newField").
type Field string
