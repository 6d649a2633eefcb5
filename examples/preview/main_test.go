package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func call(stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	code = run(args, console{stdin: strings.NewReader(stdin), stdout: &out, stderr: &errs})
	return code, out.String(), errs.String()
}

func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	code, stdout, stderr := call(stdin, args...)
	require.Zero(t, code, stderr)
	return stdout
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func shop() string { return string(must(os.ReadFile("testdata/shop.yaml"))) }

func Example() {
	run([]string{"-services", "-n", "shop", "testdata/shop.yaml"}, console{stdout: os.Stdout, stderr: os.Stdout})
	// Output:
	// apiVersion: v1
	// kind: Service
	// metadata:
	//   annotations:
	//     owner: Zoë
	//     svckit/managed: v1;annotations=owner
	//   name: front
	//   namespace: shop
	// spec:
	//   ports:
	//   - port: 80
	//     targetPort: http
	//   selector:
	//     app: web
	//   type: NodePort
}

func TestAnOrdinaryFileGivesWhatACleanOneDoes(t *testing.T) {
	clean := shop()
	replace := func(pairs ...string) string {
		require.Contains(t, clean, pairs[0])
		return strings.NewReplacer(pairs...).Replace(clean)
	}
	inUTF16 := func(order binary.AppendByteOrder, text string) string {
		var raw []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			raw = order.AppendUint16(raw, unit)
		}
		return string(raw)
	}
	var objects []string
	for _, text := range strings.Split(clean, "---\n") {
		objects = append(objects, string(must(json.MarshalIndent(must(part{text: text}.parse()), "", "\t"))))
	}
	for name, text := range map[string]string{
		"CRLF":                                      replace("\n", "\r\n"),
		"a byte-order mark":                         "\uFEFF" + clean,
		"joined files with marks":                   replace("---\n", "---\n\uFEFF"),
		"UTF-16 from PowerShell":                    inUTF16(binary.LittleEndian, "\uFEFF"+replace("\n", "\r\n")),
		"big-endian UTF-16":                         inUTF16(binary.BigEndian, "\uFEFF"+clean),
		"comments":                                  "# a\n" + replace("---\n", "--- # b\n# c\n"),
		"empty documents":                           "---\n---\n" + replace("---\n", "---\n\n---\nnull\n---\n") + "---",
		"directives and ends":                       "%YAML 1.2\n---\n" + replace("---\n", "...\n---\n") + "...\n",
		"anchors and merges":                        replace("matchLabels:\n      app: web", "matchLabels: &web\n      app: web", "labels:\n        app: web", "labels:\n        <<: *web\n        app: web"),
		"Helm output":                               "Pulled: example.com/chart:1\nDigest: sha256:0\n---\n# Source: chart/templates/a.yaml\n" + replace("        app: dns\n", "        app: dns\n        app: dns\n"),
		"old apiVersions":                           replace("apps/v1\nkind: Deployment", "extensions/v1beta1\nkind: Deployment", "apps/v1\n", "apps/v1beta2\n", "  selector:\n    matchLabels:\n      app: web\n", ""),
		"unknown kinds":                             clean + "---\n{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: 1}, spec: {template: {}}}\n--- {apiVersion: x.io/v1, kind: AllowList, spec: 1}",
		"a separator inside a text":                 clean + "---\napiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    ---\n    kind: Pod\n",
		"a selector repeated with its value":        replace("  selector:\n    app: web\n", "  selector:\n    app: web\n  selector: {app: web}\n"),
		"a port repeated with its value":            replace("containerPort: 8080\n", "containerPort: 8080\n              containerPort: 8080\n"),
		"a custom resource that runs no containers": clean + "---\n{apiVersion: x.io/v1, kind: Machines, metadata: {name: m}, spec: {selector: {a: b}, template: {}}}",
		"a List":                                    `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(objects, ",") + "]}",
		"a JSON array":                              "[" + strings.Join(objects, ",") + "]",
		"JSON in a row":                             strings.Join(objects, "\n"),
		"JSON between separators":                   strings.Join(objects, "\n---\n"),
	} {
		t.Run(name, func(t *testing.T) {
			for _, mode := range []string{"-services=false", "-services"} {
				want := succeed(t, clean, mode, "-")
				require.NotEmpty(t, want)
				assert.Equal(t, want, succeed(t, text, mode, "-"))
			}
		})
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	const web, dns, front = "standard input: document 1 (Deployment web): ", "standard input: document 2 (StatefulSet dns): ", "standard input: document 3 (Service front): "
	const containerPorts = "spec.template.spec.containers[0].ports"
	for _, c := range []struct{ name, old, new, mode, want string }{
		{
			"a quoted container port",
			"8080",
			`"8080"`,
			"",
			web + containerPorts + `[0].containerPort: Invalid value: "8080": must be a whole number`,
		},
		{"a lower-case protocol", "UDP", "udp", "", dns + containerPorts + "[1].protocol: Unsupported value"},
		{
			"a namespace that is a number",
			"  name: web\n",
			"  name: web\n  namespace: 1\n",
			"",
			web + "metadata.namespace",
		},
		{
			"a lower-case kind",
			"kind: Deployment",
			"kind: deployment",
			"",
			"document 1 (deployment web): kind: Unsupported value",
		},
		{
			"a misspelt kind",
			"kind: Service",
			"kind: Servcie",
			"",
			`document 3 (Servcie front): kind: Invalid value: "Servcie": is not a kind of v1`,
		},
		{"a kind with a full stop", "kind: Deployment", "kind: Deployment.", "", "kind: Invalid value"},
		{
			"the wrong group",
			"apps/v1",
			"v1",
			"",
			web + `apiVersion: Unsupported value: "v1": supported values: "apps/v1"`,
		},
		{"a name that no workload can have", "  name: web\n", "  name: My Web\n", "", "metadata.name: Invalid value"},
		{"a no-break space", "kind: Deployment", "kind:\u00a0Deployment\nx: y", "", "no-break spaces"},
		{"no apiVersion", "apiVersion: v1\n", "", "", front + "apiVersion: Required"},
		{"one name twice", "dns-peers", "web", "", dns + "metadata.name: Duplicate"},
		{
			"a missing separator",
			"---\napiVersion: v1",
			"apiVersion: v1",
			"",
			`document 2: line 42: key "apiVersion" already set`,
		},
		{
			"a selector repeated with another value",
			"  type: NodePort",
			"  selector: {app: db}\n  type: NodePort",
			"",
			`key "selector" already set`,
		},
		{
			"a missing dash between TCP and UDP",
			"protocol: UDP",
			"protocol: TCP\n              protocol: UDP",
			"",
			`key "protocol" already set`,
		},
		{"UTF-16 without a byte-order mark", "apiVersion", "a\x00p\x00i\x00", "", "UTF-16 needs a byte-order mark"},
		{
			"a list in place of a word",
			"type: NodePort",
			"type: [NodePort]",
			"-services",
			front + "spec.type: Invalid value: must be a string",
		},
		{
			"bad indentation",
			"  type: NodePort",
			"\ttype: NodePort",
			"",
			"document 3: yaml: line 50: found character that cannot start any token (indent with spaces",
		},
		{"a template that was not rendered", "name: dns\nspec", "name: {{ .Name }}-a\nspec", "", "helm template"},
		{"Latin-1", "ë", "\xeb", "", "standard input: line 48 is neither UTF-8 nor UTF-16"},
		{
			"a quoted Service port",
			"port: 80\n",
			"port: '80'\n",
			"-services",
			front + "spec.ports[0].port: Invalid value",
		},
		{
			"a misspelt Service field",
			"targetPort",
			"targetport",
			"-services",
			front + "spec.ports[0].targetport: Forbidden: unknown field",
		},
		{"an invalid Service", "NodePort", "Nodeport", "-services", front + "spec.type: Unsupported value"},
		{
			"an unquoted annotation",
			"Zoë",
			"true",
			"-services",
			front + "metadata.annotations[owner]: Invalid value: true: must be a string",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			code, stdout, stderr := call(strings.Replace(shop(), c.old, c.new, 1), strings.Fields(c.mode+" -")...)
			assert.Equal(t, exitBadInput, code)
			assert.Empty(t, stdout)
			assert.Contains(t, stderr, c.want)
		})
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestInputPastTheLimitIsNotRead(t *testing.T) {
	var in endless
	var stderr bytes.Buffer
	assert.Equal(t, exitBadInput, run([]string{"-"}, console{stdin: &in, stdout: io.Discard, stderr: &stderr}))
	assert.Contains(t, stderr.String(), "larger than 16 MiB")
	assert.Equal(t, maxFileSize+1, in.read)
}

func TestInputThatWouldGrowIsRefused(t *testing.T) {
	for _, c := range []struct{ name, input, want string }{
		{"many aliases of a long text", "a: &a " + strings.Repeat("x", 1000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "aliases"},
		{"an alias inside its anchor", "a: &a [*a]", "aliases"},
		{"lists within lists", "[[[[[[[[[{}]]]]]]]]]", "inside more than 8 lists"},
		{"a mistake in every item", "[" + strings.Repeat("1,", 1000) + "1]", "too many problems"},
		{"a kind without end", "{apiVersion: a.b/v1, kind: " + strings.Repeat("K", 64) + "}", "kind: Too long"},
	} {
		t.Run(c.name, func(t *testing.T) {
			code, _, stderr := call(c.input, "-")
			assert.Equal(t, exitBadInput, code)
			assert.Contains(t, stderr, c.want)
			assert.LessOrEqual(t, strings.Count(stderr, "\n"), maxProblems+1)
		})
	}
}

func TestExitCodes(t *testing.T) {
	for args, want := range map[string]int{
		"": 2, "-x -": 2, "-services -prune -": 2, "-o text -": 2, "-o yaml -live x -": 2, "-n A -": 2, "-live - -": 2,
		"missing.yaml": 1, "testdata": 1, "-live missing.yaml -": 1,
		"-h": 0, "-": 0, "- -n shop": 0,
	} {
		code, stdout, _ := call("", strings.Fields(args)...)
		assert.Equal(t, want, code, args)
		assert.Empty(t, stdout, args)
	}
}

func TestASkippedWorkloadIsALineAndNoFailure(t *testing.T) {
	code, stdout, stderr := call(
		"{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {}}}",
		"-o",
		"json",
		"-",
	)
	assert.Zero(t, code)
	assert.JSONEq(t, `{"apiVersion": "v1", "kind": "List", "items": []}`, stdout)
	assert.Equal(t, "standard input: document 1 (Job once): workload skipped: Job\n", stderr)
}

func TestAWarningIsALineAndNoFailure(t *testing.T) {
	const service = "{apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {clusterIP: None, externalIPs: [192.0.2.1]}}"
	for name, flags := range map[string]string{"Services": "-services", "a plan": "-services -live testdata/shop.yaml"} {
		t.Run(name, func(t *testing.T) {
			code, stdout, stderr := call(service, strings.Fields(flags+" -")...)
			assert.Zero(t, code)
			assert.Contains(t, stdout, "peers")
			assert.NotContains(t, stdout, "Warning:")
			assert.Regexp(t, `^Warning: standard input: document 1 \(Service peers\): spec.externalIPs.*\n$`, stderr)
		})
	}
}

func TestTheServerVersionDecides(t *testing.T) {
	const (
		digit    = "{apiVersion: v1, kind: Service, metadata: {name: 3d}, spec: {ports: [{port: 80}]}}"
		hostBits = "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer, ports: [{port: 80}], loadBalancerSourceRanges: [10.1.2.3/8]}}"
		peers    = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {serviceName: 3d, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}}"
	)
	for _, c := range []struct {
		name, input, flags string
		code               int
		says               string
	}{
		{name: "the newest takes a leading digit", input: digit, flags: "-services"},
		{name: "1.35 does not", input: digit, flags: "-services -server-version 1.35", code: exitBadInput, says: "metadata.name"},
		{name: "nor in a generated Service", input: peers, flags: "-server-version v1.35.4-gke.1", code: exitBadInput, says: "metadata.name"},
		{name: "the newest refuses host bits", input: hostBits, flags: "-services", code: exitBadInput, says: "loadBalancerSourceRanges"},
		{name: "1.34 warns of them", input: hostBits, flags: "-services -server-version 1.34", says: "Warning:"},
		{name: "a word is no version", flags: "-server-version latest", code: exitBadFlags, says: "such as 1.34"},
		{name: "nor is client-go's", flags: "-server-version v0.34.3", code: exitBadFlags, says: "such as 1.34"},
	} {
		t.Run(c.name, func(t *testing.T) {
			code, _, stderr := call(c.input, strings.Fields(c.flags+" -")...)
			assert.Equal(t, c.code, code, stderr)
			assert.Contains(t, stderr, c.says)
		})
	}
}

func TestTheDefaultVersionIsTheNewestSupported(t *testing.T) {
	releases := strings.Fields(string(must(os.ReadFile("../../internal/apiserver/releases.txt"))))
	assert.True(t, strings.HasPrefix(releases[len(releases)-1], newestVersion+"."), "newestVersion is out of date")
}

func TestAPinOfTwoDocumentsIsBlamedOnTheLater(t *testing.T) {
	const service = "--- {apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]}}\n"
	code, _, stderr := call(fmt.Sprintf(service+service, "a", "b"), "-services", "-")
	assert.Equal(t, exitBadInput, code)
	assert.Contains(t, stderr, "document 2 (Service b): spec.ports[0].nodePort: Invalid value: 30080")
}

func TestPlans(t *testing.T) {
	type step struct {
		action plan.Action
		name   string
	}
	const noPorts, headless = "          ports:\n            - name: http\n              containerPort: 8080\n", "type: ClusterIP\n  clusterIP: None"
	for _, c := range []struct {
		name, appliedWith, old, new, flags string
		want                               []step
	}{
		{name: "what was applied is quiet", want: []step{{plan.None, "web"}, {plan.None, "dns-peers"}}},
		{
			name:        "hand-written Services that were applied are quiet",
			appliedWith: "-services",
			flags:       "-services",
			want:        []step{{plan.None, "front"}},
		},
		{name: "a new port", old: "8080", new: "9090", want: []step{{plan.Update, "web"}, {plan.None, "dns-peers"}}},
		{name: "nothing is pruned by default", old: noPorts, want: []step{{plan.None, "dns-peers"}}},
		{name: "a prune", old: noPorts, flags: "-prune", want: []step{{plan.Delete, "web"}, {plan.None, "dns-peers"}}},
		{
			name:        "a conflict",
			appliedWith: "-services",
			old:         "  name: web\n",
			new:         "  name: front\n",
			want:        []step{{plan.Conflict, "front"}, {plan.Create, "dns-peers"}},
		},
		{
			name:        "an adoption",
			appliedWith: "-services",
			old:         "  name: web\n",
			new:         "  name: front\n",
			flags:       "-adopt",
			want:        []step{{plan.Update, "front"}, {plan.Create, "dns-peers"}},
		},
		{
			name:        "a frozen field",
			appliedWith: "-services",
			old:         "type: NodePort",
			new:         headless,
			flags:       "-services",
			want:        []step{{plan.Blocked, "front"}},
		},
		{
			name:        "a recreate",
			appliedWith: "-services",
			old:         "type: NodePort",
			new:         headless,
			flags:       "-services -recreate",
			want:        []step{{plan.Recreate, "front"}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			var applied struct{ Items []*corev1.Service }
			require.NoError(
				t,
				json.Unmarshal([]byte(succeed(t, shop(), strings.Fields(c.appliedWith+" -o json -")...)), &applied),
			)
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(applied.Items...))
			live := filepath.Join(t.TempDir(), "live.json")
			require.NoError(
				t,
				os.WriteFile(
					live,
					must(json.Marshal(map[string]any{"apiVersion": "v1", "kind": "ServiceList", "items": server.Services()})),
					0o600,
				),
			)

			var steps []struct {
				Action  plan.Action
				Name    string
				Reason  string
				Service *corev1.Service
			}
			output := succeed(
				t,
				strings.Replace(shop(), c.old, c.new, 1),
				append(strings.Fields(c.flags), "-o", "json", "-live", live, "-")...)
			require.NoError(t, json.Unmarshal([]byte(output), &steps))
			var got []step
			for _, s := range steps {
				got = append(got, step{s.Action, s.Name})
				assert.Equal(t, s.Action.Writes() && s.Action != plan.Delete, s.Service != nil)
				assert.Equal(t, s.Action == plan.Recreate, strings.Contains(s.Reason, "drops connections"), s.Reason)
				if s.Action == plan.Update {
					must(server.Update(t.Context(), nil, s.Service))
				}
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestAManifestIsTheOwnerThatTheLiveServicesName(t *testing.T) {
	stored := strings.Replace(shop(), "  name: web\n", "  name: web\n  uid: u1\n", 1)
	applied := succeed(t, stored, "-")
	require.Contains(t, applied, "uid: u1")
	live := filepath.Join(t.TempDir(), "live.yaml")
	require.NoError(t, os.WriteFile(live, []byte(applied), 0o600))

	var steps []struct{ Action plan.Action }
	require.NoError(t, json.Unmarshal([]byte(succeed(t, shop(), "-o", "json", "-live", live, "-")), &steps))

	assert.Equal(t, []struct{ Action plan.Action }{{plan.None}, {plan.None}}, steps)
}

func TestColour(t *testing.T) {
	for _, c := range []struct {
		name       string
		isTerminal bool
		env        map[string]string
		want       string
	}{
		{"on a terminal", true, nil, "\x1b[32mcreate default/front: does not exist\x1b[0m\n"},
		{"not in a pipe", false, nil, "create default/front: does not exist\n"},
		{"not with NO_COLOR", true, map[string]string{"NO_COLOR": "1"}, "create default/front: does not exist\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var out bytes.Buffer
			colour := wantsColour(c.isTerminal, func(key string) string { return c.env[key] })
			require.Zero(
				t,
				run(
					[]string{"-services", "-live", "-", "testdata/shop.yaml"},
					console{strings.NewReader(""), &out, io.Discard, colour},
				),
			)
			assert.True(t, strings.HasPrefix(out.String(), c.want), "%q", out.String())
		})
	}
}
