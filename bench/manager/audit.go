package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// auditPolicy logs each request of the controller manager and of its controllers'
// accounts, once, as it arrives. The API server's metrics cannot tell them from
// the kubelets', and the client's own metrics do not name the resource.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete, Panic]
rules:
  - {level: Metadata, users: ["system:kube-controller-manager"]}
  - {level: Metadata, userGroups: ["system:serviceaccounts:kube-system"]}
`

// An auditLog is the path of the file to which the API server appends.
type auditLog string

// during returns the requests that arrived while wait ran.
func (l auditLog) during(wait func() error) (requests, error) {
	file, err := os.Open(string(l))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	if err := wait(); err != nil {
		return nil, err
	}
	events, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	counts, err := countRequests(events)
	if err == nil && len(counts) == 0 {
		err = errors.New("the audit log has no request, not even a renewal of the election Lease; is --window too short?")
	}
	return counts, err
}

func countRequests(events []byte) (requests, error) {
	counts := requests{}
	for line := range bytes.Lines(events) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // It is still being written.
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("the audit log: %w", err)
		}
		target, _, _ := strings.Cut(event.RequestURI, "?")
		if ref := event.ObjectRef; ref != nil {
			target = path.Join(ref.APIGroup, ref.Resource, ref.Subresource)
		}
		counts[event.Verb+" "+target]++
	}
	return counts, nil
}
