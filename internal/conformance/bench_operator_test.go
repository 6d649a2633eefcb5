package conformance

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
)

// BenchmarkOperator runs the operator's own binary over many Deployments, twice.
// The API server counts the writes. It needs Linux, for the peak memory.
func BenchmarkOperator(b *testing.B) {
	program := build(b, "../../examples/operator", ".")
	for _, workloads := range []int{2000, 10000} {
		b.Run(fmt.Sprint("workloads=", workloads), func(b *testing.B) { measureOperator(b, program, workloads) })
	}
}

func measureOperator(b *testing.B, program string, workloads int) {
	c := cached.use(b)
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	require.NoError(b, os.WriteFile(kubeconfig, c.env.KubeConfig, 0o600))
	for i := range workloads {
		c.add(b, exposedWorkload("Deployment", fmt.Sprint("web-", i), ""))
	}
	writes := func() float64 {
		text := fixture.Must(c.clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context()))
		return sum(text, `apiserver_request_total\{.*resource="services".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)`)
	}

	for _, run := range []struct {
		name   string
		writes float64
	}{{"first", float64(workloads)}, {"restart", 0}} {
		listener := fixture.Must(net.Listen("tcp", "127.0.0.1:0"))
		require.NoError(b, listener.Close())
		operator := exec.Command(program, "-kubeconfig", kubeconfig, "-metrics-bind-address", listener.Addr().String())
		before := writes()
		start := time.Now()
		require.NoError(b, operator.Start())
		b.Cleanup(func() { _ = operator.Process.Kill() }) // It has normally ended by then.

		// Each request for its metrics costs the operator CPU time, so the server is asked first.
		for deadline := start.Add(10 * time.Minute); writes()-before < run.writes && time.Now().Before(deadline); {
			time.Sleep(3 * time.Second)
		}
		require.Eventually(b, func() bool {
			response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
			if err != nil {
				return false
			}
			text := fixture.Must(io.ReadAll(response.Body))
			require.NoError(b, response.Body.Close())
			settled := sum(text, `svckit_steps_total\{action="none".*\} (\S+)`)
			return settled >= float64(workloads) && sum(text, `workqueue_depth\{.*\} (\S+)`) == 0
		}, 10*time.Minute, 200*time.Millisecond)
		b.ReportMetric(time.Since(start).Seconds(), run.name+"-seconds")
		status := fixture.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", operator.Process.Pid)))
		b.ReportMetric(sum(status, `VmHWM:\s+(\d+)`)/1024, run.name+"-peak-MiB")
		require.NoError(b, operator.Process.Signal(os.Interrupt))
		require.NoError(b, operator.Wait())
		cpu := operator.ProcessState.UserTime() + operator.ProcessState.SystemTime()
		b.ReportMetric(cpu.Seconds(), run.name+"-cpu-seconds")

		b.ReportMetric(writes()-before, run.name+"-writes")
		require.Equal(b, run.writes, writes()-before)
	}
}

// sum adds up the numbers that the pattern captures at the start of a line.
func sum(text []byte, pattern string) (total float64) {
	for _, match := range regexp.MustCompile("(?m)^"+pattern).FindAllSubmatch(text, -1) {
		total += fixture.Must(strconv.ParseFloat(string(match[1]), 64))
	}
	return total
}
