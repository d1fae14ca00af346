// Package managedfields reads from managedFields when a field was written. That is by
// the API server's clock, and so needs no trust in the writer's.
package managedfields

import (
	"bytes"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WriteTime returns the time of the last write by the owner of a field, label or
// annotation with that name, cut to the second. It is zero if that is unknown.
func WriteTime(entries []metav1.ManagedFieldsEntry, name string) time.Time {
	if i := slices.IndexFunc(entries, owns(name)); i >= 0 {
		return entries[i].Time.Time
	}
	return time.Time{}
}

// Keep returns no more of entries than [WriteTime] needs for name.
func Keep(entries []metav1.ManagedFieldsEntry, name string) []metav1.ManagedFieldsEntry {
	if i := slices.IndexFunc(entries, owns(name)); i >= 0 {
		return []metav1.ManagedFieldsEntry{entries[i]}
	}
	return nil
}

func owns(name string) func(metav1.ManagedFieldsEntry) bool {
	key := []byte(`"f:` + name + `"`)
	return func(e metav1.ManagedFieldsEntry) bool {
		return e.Time != nil && e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), key)
	}
}
