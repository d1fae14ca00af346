package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// checkDropped finds what a hold has scaled down, and the prober's config no longer lists.
func checkDropped(out scope, records []dependent.Record, descriptions []dependent.Description) {
	for _, r := range records {
		listed := slices.ContainsFunc(descriptions, func(d dependent.Description) bool {
			return d.Kind.Group == r.Kind.Group && strings.EqualFold(d.Kind.Kind, r.Kind.Kind) && (d.Pause == nil) == (r.Pause == nil) &&
				(d.Name == r.Name || d.Selector != "" && d.Err != nil || slices.ContainsFunc(d.Objects, func(o dependent.ObjectState) bool { return o.GetName() == r.Name }))
		})
		if !listed {
			out.add(Error, checkDependents, fmt.Sprintf("a hold has left %s at %s, but the prober's config no longer lists it, so nothing will restore it", r, r.HeldAs()),
				"Put it back in the config until it is restored. Or, once the kubelets are back, run holdfast release for the tenant.")
		}
	}
}

// checkRunning finds a controller manager that is at zero, and that no hold accounts for.
func checkRunning(out scope, descriptions []dependent.Description) {
	for _, d := range descriptions {
		for _, o := range d.Objects {
			if d.Pause == nil && o.ScaledDown && !o.Recorded() && slices.ContainsFunc(containersOf(o.Unstructured), container.isControllerManager) {
				out.add(Error, checkDependents, nameOf(o)+" is the controller manager and has 0 replicas, but no record of a hold, so nothing will restore it",
					"Scale it up. If the tenant is meant to be off, annotate its Secret with "+tenant.InactiveAnnotation+"=true.")
			}
		}
	}
}
