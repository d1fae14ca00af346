package fleet

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
)

const (
	paddedSize     = 5 << 10
	imageCatalogue = 200
	// managedFieldsSize is about what the API server adds to a Node.
	managedFieldsSize = 512
)

// pad fills a Node with what makes real ones large, the list of images. Each node
// has its own selection from a common catalogue, so that a list of nodes
// compresses neither to nothing nor not at all.
func pad(node *corev1.Node) {
	id := sha256.Sum256([]byte(node.Name))
	node.Status.NodeInfo.MachineID = fmt.Sprintf("%x", id[:16])
	node.Status.NodeInfo.BootID = fmt.Sprintf("%x", id[16:])

	for _, i := range rand.New(rand.NewChaCha8(id)).Perm(imageCatalogue) {
		if node.Size() >= paddedSize-managedFieldsSize {
			return
		}
		repository := fmt.Sprintf("registry.invalid/team-%d/service-%d", i%17, i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{
				fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(repository))),
				fmt.Sprintf("%s:v1.%d.%d", repository, i%31, i%7),
			},
			SizeBytes: int64(crc32.ChecksumIEEE([]byte(repository)) >> 3),
		})
	}
}
