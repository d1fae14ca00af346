package weeder

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichPodsAreDeleted(t *testing.T) {
	const (
		base = `{metadata: {ownerReferences: [{kind: ReplicaSet, controller: true}]},
			spec: {restartPolicy: Always, initContainers: [{name: init}], containers: [{name: main}]}}`
		waiting = `status: {containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}}]}`
		sidecar = `spec: {initContainers: [{name: init, restartPolicy: Always}]}, `
	)
	exited := func(name, restarts, exit string) string {
		list := map[string]string{"init": "initContainerStatuses", "main": "containerStatuses"}[name]
		return `status: {` + list + `: [{name: ` + name + `, restartCount: ` + restarts + `, state: {terminated: {` + exit + `}}}]}`
	}
	ran := func(from, to string) string {
		return exited("main", "3", `exitCode: 1, startedAt: "`+from+`:00Z", finishedAt: "`+to+`:00Z"`)
	}
	policy := func(keys string) string { return `spec: {containers: [{name: main, restartPolicy: ` + keys + `}]}, ` }
	rule := func(operator string) string {
		return policy(`Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: ` + operator + `, values: [42]}}]`)
	}

	for name, tc := range map[string]struct{ pod, want string }{
		"waiting":             {waiting, "main"},
		"a custom controller": {`metadata: {ownerReferences: [{kind: PodSet, controller: true}]}, ` + waiting, "main"},
		"no owner":            {`metadata: {ownerReferences: []}, ` + waiting, ""},
		"no controller":       {`metadata: {ownerReferences: [{kind: ConfigMap, controller: false}]}, ` + waiting, ""},
		"a mirror pod":        {`metadata: {annotations: {kubernetes.io/config.mirror: a}, ownerReferences: [{kind: Node, controller: true}]}, ` + waiting, ""},
		"a Job's":             {`metadata: {ownerReferences: [{kind: Job, controller: true}]}, spec: {restartPolicy: OnFailure}, ` + waiting, ""},
		"being deleted":       {`metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}, ` + waiting, ""},

		"second exit":           {exited("main", "1", "exitCode: 1"), "main"},
		"second clean exit":     {exited("main", "1", "exitCode: 0"), "main"},
		"first exit":            {exited("main", "0", "exitCode: 1"), ""},
		"after a short run":     {ran("2030-01-01T00:00", "2030-01-01T00:09"), "main"},
		"after a long run":      {ran("2030-01-01T00:00", "2030-01-01T00:11"), ""},
		"could not start":       {ran("1970-01-01T00:00", "2030-01-01T00:11"), "main"},
		"evicted":               {`status: {phase: Failed, containerStatuses: [{name: main, restartCount: 1, state: {terminated: {exitCode: 137}}}]}`, ""},
		"init failed":           {exited("init", "2", "exitCode: 1"), "init"},
		"init done at last":     {exited("init", "2", "exitCode: 0"), ""},
		"sidecar exited":        {sidecar + exited("init", "2", "exitCode: 0"), "init"},
		"OnFailure, and failed": {policy("OnFailure") + exited("main", "2", "exitCode: 1"), "main"},
		"OnFailure, and done":   {policy("OnFailure") + exited("main", "2", "exitCode: 0"), ""},
		"in a rule":             {rule("In") + exited("main", "2", "exitCode: 42"), "main"},
		"in no rule":            {rule("In") + exited("main", "2", "exitCode: 1"), ""},
		"excepted from a rule":  {rule("NotIn") + exited("main", "2", "exitCode: 42"), ""},
	} {
		var p corev1.Pod
		for _, text := range []string{base, "{" + tc.pod + "}"} {
			if err := yaml.Unmarshal([]byte(text), &p); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		if got := newPod(&p).crashing; got != tc.want {
			t.Errorf("%s: deleted for the container %q, want %q", name, got, tc.want)
		}
	}
}
