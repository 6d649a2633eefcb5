package svckit_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
)

var update = flag.Bool("update", false, "rewrite the lists in testdata/api")

func TestExportedNamesAreListed(t *testing.T) {
	namesByList := map[string][]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "examples", "internal", "testdata"}, entry.Name()):
			return filepath.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file := fixture.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0))
		list := filepath.Join("testdata", "api", file.Name.Name+".txt")
		namesByList[list] = append(namesByList[list], exportedNames(file)...)
		return nil
	}))

	for list, names := range namesByList {
		slices.Sort(names)
		want := strings.Join(names, "\n") + "\n"
		if *update {
			require.NoError(t, os.WriteFile(list, []byte(want), 0o644))
		}
		listed, _ := os.ReadFile(list)
		assert.Equal(t, strings.Fields(string(listed)), names, "if the change is meant, run: make api")
	}
	assert.Len(t, fixture.Must(filepath.Glob("testdata/api/*.txt")), len(namesByList), "a list has no package")
}

// exportedNames returns what godoc shows of a file, with methods and fields.
func exportedNames(file *ast.File) []string {
	var names []string
	add := func(prefix string, idents ...*ast.Ident) {
		for _, ident := range idents {
			if ident.IsExported() {
				names = append(names, prefix+ident.Name)
			}
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				add("", node.Name)
			} else if receiver := typeName(node.Recv.List[0].Type); ast.IsExported(receiver) {
				add(receiver+".", node.Name)
			}
		case *ast.ValueSpec:
			add("", node.Names...)
		case *ast.TypeSpec:
			add("", node.Name)
			for _, member := range membersOf(node) {
				add(node.Name.Name+".", member.Names...)
			}
		default:
			return true
		}
		return false
	})
	return names
}

func typeName(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return typeName(expr.X)
	case *ast.IndexExpr:
		return typeName(expr.X)
	case *ast.Ident:
		return expr.Name
	}
	return ""
}

// membersOf returns the fields or methods that an exported type declares.
func membersOf(spec *ast.TypeSpec) []*ast.Field {
	if !spec.Name.IsExported() {
		return nil
	}
	switch declared := spec.Type.(type) {
	case *ast.StructType:
		return declared.Fields.List
	case *ast.InterfaceType:
		return declared.Methods.List
	}
	return nil
}
