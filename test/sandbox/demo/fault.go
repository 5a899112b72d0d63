package demo

import (
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

// edgeCluster is the same API server under a second address.
const edgeCluster = "edge"

func (w *World) addFaultyRemotes() {
	partner := w.Git.Repo(w.t, "partner/deploy")
	partner.Apply(gitserver.Change{Message: "Add the partner's services", Write: w.files("partner")})
	w.partnerHost = faultproxy.Start(w.t, w.Git.URL, nil)
	w.partnerURL = w.partnerHost.Via(partner.URL)

	edge, config := sandboxtest.Proxy(w.t, w.Cluster.User("headway-edge", sandbox.Admins))
	w.edge = edge
	w.Kube.Apply(harness.ClusterSecret(edgeCluster, config))
}

// SetFault makes the partner's git host hang and cuts off ImageCache's cluster, or fixes both.
func (w *World) SetFault(on bool) {
	w.t.Helper()
	w.partnerHost.Heal()
	w.edge.Heal()
	if on {
		w.partnerHost.Hang(faultproxy.All)
		w.edge.Cut(faultproxy.All)
	}
	w.Webhook(w.partnerURL) // the next poll may be minutes away
}
