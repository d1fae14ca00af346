package doctor

import (
	"path"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// container is what a pod template tells of a program.
type container struct {
	name, image, tag string
	// words is the command line, split also where a shell or a wrapper that takes
	// JSON would split it.
	words []string
}

// containersOf returns none for a kind without a pod template in the usual place.
func containersOf(u *unstructured.Unstructured) []container {
	spec, _, _ := unstructured.NestedMap(u.Object, "spec", "template", "spec")
	var pod corev1.PodSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod) != nil {
		return nil
	}
	return containersIn(pod)
}

func containersIn(pod corev1.PodSpec) (containers []container) {
	// An init container that is no sidecar has ended, and often only waits for the API server.
	sidecars := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, c := range slices.Concat(pod.Containers, sidecars) {
		reference, _, _ := strings.Cut(c.Image, "@")
		image, tag, _ := strings.Cut(path.Base(reference), ":")
		line := strings.Join(slices.Concat(c.Command, c.Args), " ")
		for _, env := range c.Env {
			if env.ValueFrom == nil {
				line = strings.ReplaceAll(line, "$("+env.Name+")", env.Value)
			}
		}
		containers = append(containers, container{c.Name, image, tag, strings.FieldsFunc(line, func(r rune) bool {
			return unicode.IsSpace(r) || strings.ContainsRune(`"',;[]{}\`, r)
		})})
	}
	return containers
}

// runs reports whether the container is one of the programs, each of which may
// have a subcommand after a space.
func (c container) runs(programs ...string) bool {
	return slices.ContainsFunc(programs, func(program string) bool {
		if c.name == program || c.image == program {
			return true
		}
		binary, subcommand, _ := strings.Cut(program, " ")
		words := c.words
		if c.image == binary { // its entrypoint
			words = append([]string{binary}, words...)
		}
		for i := range words {
			if executes(words, i, binary) && (subcommand == "" || i+1 < len(words) && words[i+1] == subcommand) {
				return true
			}
		}
		return false
	})
}

// executes tells a program from a host or a directory of the same name, which
// the controllers' flags are full of.
func executes(words []string, i int, binary string) bool {
	dir, base := path.Split(words[i])
	switch {
	case base != binary:
		return false
	case dir != "":
		return !strings.HasPrefix(dir, "-") && (i == 0 || dir == "/" || dir == "./" || strings.HasSuffix(dir, "bin/"))
	default:
		return i == 0 || slices.Contains([]string{"exec", "hyperkube", "go-runner", "&&", "--", "-c", "-ec"}, path.Base(words[i-1]))
	}
}

// flag returns the last value of a long flag, as Kubernetes' programs read it.
func (c container) flag(name string) (value string, found bool) {
	for i, word := range c.words {
		key, text, joined := strings.Cut(word, "=")
		if strings.ReplaceAll(key, "_", "-") != "--"+name {
			continue
		}
		if !joined || text == "" { // a quote has split it
			text = strings.Join(c.words[i+1:min(i+2, len(c.words))], "")
		}
		value, found = text, true
	}
	return value, found
}
