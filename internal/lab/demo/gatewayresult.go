package demo

import (
	"errors"
	"fmt"
	"io"
)

// A failoverResult is what became of the cluster behind the gateway.
type failoverResult struct {
	fewestReady int
	// renewed counts the kubelets that renewed after the kill.
	renewed                         int
	answered, failed, answeredAfter int64
}

// verdict is the exit rule. It tolerates failed requests, since those that the
// server had in hand die with it, and the gateway sends none twice.
func (r failoverResult) verdict() error {
	var errs []error
	if r.fewestReady < nodeCount {
		errs = append(errs, fmt.Errorf("%d of %d nodes were marked", nodeCount-r.fewestReady, nodeCount))
	}
	if r.renewed < nodeCount {
		errs = append(errs, fmt.Errorf("only %d of %d kubelets renewed after the kill", r.renewed, nodeCount))
	}
	if r.answeredAfter == 0 {
		errs = append(errs, errors.New("no request was answered after the kill"))
	}
	return errors.Join(errs...)
}

// conclude prints the result, and returns the verdict.
func (r failoverResult) conclude(out io.Writer) error {
	const format = "%-34s %s\n"
	fmt.Fprintf(out, "\n"+format, "Fewest Ready nodes", outOf(r.fewestReady, nodeCount))
	fmt.Fprintf(out, format, "Kubelets renewing after the kill", outOf(r.renewed, nodeCount))
	fmt.Fprintf(out, format+"\n", "Failed requests", outOf(r.failed, r.answered+r.failed))
	if err := r.verdict(); err != nil {
		return err
	}
	fmt.Fprintln(out, "No node was marked.")
	return nil
}
