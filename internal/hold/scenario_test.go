package hold_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// TestScenarios runs each file in testdata. testdata/README.md has the commands.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			cfg := hold.Config{Grace: 40 * time.Second, FailureFraction: 0.6, PartialTimeout: 5 * time.Minute}
			s := &scenario{t: t, world: newWorld(1, cfg, 10*time.Second)}
			for i, line := range strings.Split(string(text), "\n") {
				command, _, _ := strings.Cut(line, "#")
				if words := strings.Fields(command); len(words) > 0 {
					s.where = fmt.Sprintf("%s:%d: %s", file, i+1, line)
					s.do(words[0], words[1:])
				}
			}
		})
	}
}

type scenario struct {
	*world
	t     *testing.T
	where string
}

func (s *scenario) check(ok bool, problem string) {
	if !ok {
		v := s.verdict
		s.t.Fatalf("%s\n%s: %s, %d of %d late, requests %v", s.where, problem, s.state(), v.Late, v.Counted, s.requests)
	}
}

func (s *scenario) do(command string, args []string) {
	switch command {
	case "set":
		s.set(args[0], args[1])
	case "nodes":
		n := s.number(args[0])
		for i := range n {
			s.register(s.period * time.Duration(i) / time.Duration(n))
		}
	case "cut", "heal":
		s.each(args[0], func(k *kubelet) { k.cut = command == "cut" })
	case "count", "uncount":
		s.each(args[0], func(k *kubelet) { k.node.Worker, k.node.Workload = command == "count", command == "count" })
	case "make":
		s.each(args[0], func(k *kubelet) { s.change(&k.node, args[1]) })
	case "renew":
		s.each(args[0], func(k *kubelet) { k.period = s.duration(args[1]) })
	case "skew":
		s.each(args[0], func(k *kubelet) { k.skew = s.duration(args[1]) })
	case "delete":
		s.each(args[0], func(k *kubelet) {
			s.kubelets = slices.DeleteFunc(s.kubelets, func(o *kubelet) bool { return o == k })
		})
	case "server":
		s.down = args[0] == "down"
	case "deny", "hang", "serve":
		for _, name := range args {
			s.denied[s.request(name)], s.hung[s.request(name)] = command == "deny", command == "hang"
		}
	case "restart":
		s.restart()
	case "resume":
		var partialSince time.Time
		if len(args) > 1 {
			partialSince = s.now.Add(-s.duration(args[1]))
		}
		s.monitor.Resume(s.now.Add(-s.duration(args[0])), partialSince)
		s.decide()
	case "unrecorded":
		s.monitor.Unrecorded()
		s.decide()
	case "hold":
		s.override(hold.Overrides{HoldUntil: s.now.Add(s.duration(args[0]))})
	case "release":
		s.override(hold.Overrides{ReleasedAt: s.now.Truncate(time.Second)})
	case "revoke":
		s.override(hold.Overrides{})
	case "wait":
		s.run(s.duration(args[0]))
	default:
		s.expect(command, args)
	}
}

func (s *scenario) change(node *hold.Node, to string) {
	switch to {
	case "control-plane":
		node.Worker = false
	case "tainted":
		node.Workload = false
	case "leaving":
		node.Leaving = true
	case "released":
		node.Override = hold.OverrideRelease
	default:
		s.check(false, "unknown kind of node")
	}
}

func (s *scenario) override(overrides hold.Overrides) {
	s.overrides = overrides
	s.monitor.SetOverrides(overrides)
	s.decide()
}

func (s *scenario) expect(command string, args []string) {
	switch command {
	case "within", "stays":
		for end := s.now.Add(s.duration(args[0])); s.now.Before(end); s.step() {
			is := slices.Contains(args[1:], s.state())
			if command == "within" && is {
				return
			}
			s.check(command == "within" || is, fmt.Sprint("changed with ", end.Sub(s.now), " to go"))
		}
		s.check(command == "stays", "not reached")
	case "late":
		s.check(s.verdict.Late == s.number(args[0]) && s.verdict.Counted == s.number(args[2]), "other numbers")
	case "marked":
		marked := 0
		for _, k := range s.kubelets {
			if !k.markedAt.IsZero() {
				marked++
			}
		}
		s.check(marked == s.number(args[0]), fmt.Sprint(marked, " are marked"))
	case "reports":
		v := s.verdict
		s.check(v.Marked == s.number(args[0]) && v.NotYetReady == s.number(args[1]), fmt.Sprint(v.Marked, " marked, ", v.NotYetReady, " not yet Ready"))
	case "renewal":
		s.check(s.verdict.Renewal.Truncate(2*time.Second) == s.duration(args[0]), fmt.Sprint("it is ", s.verdict.Renewal))
	case "began":
		age := s.now.Sub(s.verdict.Since)
		s.check(age <= s.duration(args[0]), fmt.Sprint("the hold began ", age, " ago"))
	case "lead":
		lead := s.firstMark().Sub(s.now)
		s.check(lead >= s.duration(args[0]), fmt.Sprint("the first mark can come in ", lead))
	case "deadline":
		slack := s.firstMark().Add(-s.cfg.Grace / 4).Sub(s.verdict.ScaleDownBy)
		s.check(slack >= 0 && slack <= 2*time.Second, fmt.Sprint("the deadline is early by ", slack))
	case "reads":
		r := s.request(args[0])
		lo, hi := s.bounds(args[1])
		s.check(lo <= s.requests[r] && s.requests[r] <= hi, "other number of reads")
		s.requests[r] = 0
	default:
		s.check(false, "unknown command")
	}
}

func (s *scenario) set(name, value string) {
	switch name {
	case "grace":
		s.cfg.Grace = s.duration(value)
	case "percent":
		s.cfg.FailureFraction = float64(s.number(value)) / 100
	case "partial-timeout":
		s.cfg.PartialTimeout = s.duration(value)
	case "renewal":
		s.period = s.duration(value)
	case "unstoppable":
		s.unstoppable = value == "true"
	case "status-delay":
		s.statusDelay = s.duration(value)
	case "failure":
		s.failure = map[string]hold.Failure{"unauthorized": hold.Unauthorized}[value]
	case "write-times":
		s.noWriteTimes = value != "true"
	case "server-skew":
		s.serverSkew = s.duration(value)
	case "latency":
		s.latency = s.duration(value)
	default:
		s.check(false, "unknown setting")
	}
	s.monitor.Configure(s.cfg)
}

func (s *scenario) state() string {
	state := s.verdict.Phase.String()
	if s.verdict.Planned {
		state = "planned"
	} else if s.verdict.Released {
		state = "released"
	}
	if s.verdict.Settling {
		state = "settling"
	}
	if s.verdict.GivesWay && s.verdict.Phase != hold.GaveWay {
		state += "+way"
	}
	if s.verdict.Blind {
		return "blind/" + state
	}
	return state
}

func (s *scenario) each(nodes string, f func(*kubelet)) {
	lo, hi := 1, s.registered
	if nodes != "all" {
		lo, hi = s.bounds(nodes)
	}
	for _, k := range slices.Clone(s.kubelets) {
		if n := s.number(strings.TrimPrefix(k.name, "node-")); lo <= n && n <= hi {
			f(k)
		}
	}
}

func (s *scenario) request(name string) hold.Request {
	r, ok := map[string]hold.Request{"ping": hold.ReadPing, "leases": hold.ReadLeases, "nodes": hold.ReadNodes}[name]
	s.check(ok, "unknown request")
	return r
}

func (s *scenario) bounds(text string) (lo, hi int) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	return s.number(first), s.number(last)
}

func (s *scenario) number(text string) int {
	n, err := strconv.Atoi(text)
	s.check(err == nil, "not a number")
	return n
}

func (s *scenario) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	s.check(err == nil, "not a duration")
	return d
}
