package podmetrics

import (
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

const root = "/apis/metrics.k8s.io/v1beta1"

// handler leaves it to the API server in front to say who may ask.
func (s *Server) handler() http.Handler {
	scheme := runtime.NewScheme()
	utilruntime.Must(metricsv1beta1.AddToScheme(scheme))
	scheme.AddUnversionedTypes(metav1.Unversioned, &metav1.APIResourceList{})
	codecs := serializer.NewCodecFactory(scheme).WithoutConversion()
	reply := func(w http.ResponseWriter, r *http.Request, obj runtime.Object) {
		mediaType := runtime.ContentTypeJSON
		if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
			mediaType = runtime.ContentTypeProtobuf
		}
		info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
		w.Header().Set("Content-Type", mediaType)
		_ = codecs.EncoderForVersion(info.Serializer, metricsv1beta1.SchemeGroupVersion).Encode(obj, w) // The client has left.
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+root, func(w http.ResponseWriter, r *http.Request) {
		reply(w, r, &metav1.APIResourceList{
			GroupVersion: metricsv1beta1.SchemeGroupVersion.String(),
			APIResources: []metav1.APIResource{{Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: []string{"get", "list"}}},
		})
	})
	for _, path := range []string{"/pods", "/namespaces/{namespace}/pods", "/namespaces/{namespace}/pods/{name}"} {
		mux.HandleFunc("GET "+root+path, func(w http.ResponseWriter, r *http.Request) {
			name := r.PathValue("name")
			switch selector, err := labels.Parse(r.FormValue("labelSelector")); {
			case err != nil:
				http.Error(w, err.Error(), http.StatusBadRequest)
			case s.failing.Load():
				http.Error(w, "the lab was told to fail", http.StatusServiceUnavailable)
			default:
				if list := s.list(r.PathValue("namespace"), name, selector); name == "" {
					reply(w, r, list)
				} else if len(list.Items) == 0 {
					http.NotFound(w, r)
				} else {
					reply(w, r, &list.Items[0])
				}
			}
		})
	}
	return mux
}

func (s *Server) list(namespace, name string, selector labels.Selector) *metricsv1beta1.PodMetricsList {
	list, now := new(metricsv1beta1.PodMetricsList), time.Now()
	for _, pod := range s.pods.List() {
		if namespace != "" && namespace != pod.Namespace || name != "" && name != pod.Name || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if m, ok := s.measure(pod, now); ok {
			list.Items = append(list.Items, m)
		}
	}
	return list
}
