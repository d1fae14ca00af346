package tuning

func testServerSideApplyCanEmptyASetting(r *rig) {
	r.tune(prober, "{rateLimit: {qps: 1, burst: 2}, pprof: {port: 3}}")
	r.tune(prober, "{rateLimit: {}, pprof: {}}")
	object, err := r.get(r.Context(), prober)
	r.Must(err)
	if limit := object.Spec.RateLimit; limit == nil || limit.QPS != nil || limit.Burst != nil {
		r.Errorf("the rate limit is %+v, want the defaults", limit)
	}

	r.tune(prober, "{}")
	object, err = r.get(r.Context(), prober)
	r.Must(err)
	if object.Spec.RateLimit != nil || object.Spec.Pprof != nil {
		r.Errorf("the spec is %+v, want an empty one", object.Spec)
	}
}
