// Preview prints the Services that svckit would make for the workloads in
// manifests, or its plan against live ones. It needs no cluster.
// README.md is its manual.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	exitBadInput = 1
	exitBadFlags = 2

	// newestVersion is the last Kubernetes version that svckit supports.
	newestVersion = "1.37"
)

type format string

const (
	formatYAML format = "yaml"
	formatJSON format = "json"
	formatText format = "text"
)

type config struct {
	files                            []string
	live, namespace                  string
	services, adopt, recreate, prune bool
	name                             string
	format                           format
	serverVersion                    *version.Version
}

// console is the world outside.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	colour         bool
}

func main() {
	info, err := os.Stdout.Stat()
	isTerminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	os.Exit(run(os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr, wantsColour(isTerminal, os.Getenv)}))
}

func wantsColour(isTerminal bool, getenv func(string) string) bool {
	return isTerminal && getenv("NO_COLOR") == "" && getenv("TERM") != "dumb"
}

func run(args []string, c console) int {
	cfg, err := parseFlags(args, c.stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return exitBadFlags
	}
	// Nothing is printed unless all of the input is good.
	var out bytes.Buffer
	err = preview(cfg, c, &out)
	if err == nil {
		_, err = out.WriteTo(c.stdout)
	}
	if err != nil {
		fmt.Fprintln(c.stderr, err)
		return exitBadInput
	}
	return 0
}

// parseFlags prints its own errors.
func parseFlags(args []string, stderr io.Writer) (config, error) {
	cfg := config{serverVersion: version.MustParseGeneric(newestVersion)}
	flags := flag.NewFlagSet("preview", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintln(stderr, "usage: preview [flags] FILE...   (- is standard input)")
		flags.PrintDefaults()
	}
	flags.StringVar(&cfg.namespace, "n", "default", "the `namespace` of objects that have none")
	flags.StringVar(&cfg.live, "live", "", "print the plan against the live Services in this `file`")
	flags.BoolVar(&cfg.services, "services", false, "take the Service documents as the desired ones, and ignore workloads")
	flags.BoolVar(&cfg.adopt, "adopt", false, "adopt live Services that no one has claimed")
	flags.BoolVar(&cfg.recreate, "recreate", false, "recreate a Service for a change that no update can make")
	flags.StringVar(&cfg.name, "name", "", "the name of your controller, which its claims have")
	flags.BoolVar(&cfg.prune, "prune", false, "delete a workload's Services that are no longer desired")
	flags.StringVar((*string)(&cfg.format), "o", "",
		"output `format`: yaml (default) or json; with -live, text (default) or json")
	flags.Func("server-version", "the Kubernetes `version` whose rules apply (default "+newestVersion+")",
		cfg.setServerVersion)
	// Flags may follow files, as with kubectl.
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			return cfg, err
		}
		if flags.NArg() == 0 {
			break
		}
		cfg.files = append(cfg.files, flags.Arg(0))
		args = flags.Args()[1:]
	}
	err := cfg.complete()
	if err != nil {
		fmt.Fprintln(stderr, err)
		flags.Usage()
	}
	return cfg, err
}

func (cfg *config) setServerVersion(text string) error {
	parsed, err := version.ParseGeneric(text)
	if err != nil || parsed.Major() != 1 {
		return errors.New("must be a Kubernetes version, such as 1.34 or v1.34.3")
	}
	cfg.serverVersion = parsed
	return nil
}

func (cfg *config) complete() error {
	plain := formatYAML
	if cfg.live != "" {
		plain = formatText
	}
	if cfg.format == "" {
		cfg.format = plain
	}
	inputs := append(slices.Clone(cfg.files), cfg.live)
	switch first := slices.Index(inputs, "-"); {
	case len(cfg.files) == 0:
		return errors.New("give at least one file")
	case first >= 0 && slices.Contains(inputs[first+1:], "-"):
		return errors.New("standard input can be read only once")
	case cfg.services && cfg.prune:
		return errors.New("-prune cannot go with -services: those have no owner, so nothing marks what to prune")
	case cfg.format != plain && cfg.format != formatJSON:
		return fmt.Errorf("-o %q: here it must be %s or json", cfg.format, plain)
	case len(validation.IsDNS1123Label(cfg.namespace)) > 0:
		return fmt.Errorf("-n %q is not a valid namespace", cfg.namespace)
	}
	return nil
}
