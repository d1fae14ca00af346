package conformance

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// podLogs has a line for each request that an echo got. Those are all that the suite
// can see of a mirrored request, and it reads them as `kubectl logs` would.
type podLogs struct {
	mu      sync.Mutex
	entries []logEntry
}

type logEntry struct {
	namespace, pod, line string
	at                   time.Time
}

func (l *podLogs) record(pod *corev1.Pod, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := fmt.Sprintf("Echoing back request made to %s to client\n", r.RequestURI) // The suite searches for these words.
	l.entries = append(l.entries, logEntry{pod.Namespace, pod.Name, line, time.Now()})
}

// kubeletAPI is the part of a kubelet's API that serves logs.
func (l *podLogs) kubeletAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		since, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime")) // Without it, all lines are wanted.
		_, _ = io.WriteString(w, l.read(r.PathValue("namespace"), r.PathValue("pod"), since))
	})
	return mux
}

func (l *podLogs) read(namespace, pod string, since time.Time) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var text strings.Builder
	for _, e := range l.entries {
		if e.namespace == namespace && e.pod == pod && !e.at.Before(since) {
			text.WriteString(e.line)
		}
	}
	return text.String()
}
