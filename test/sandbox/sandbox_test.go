package sandbox_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"

func TestAuditLogTellsDryRunsFromWrites(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	kube := sandboxtest.Connect(t, cluster.Config).NewNamespace()
	maps, dryRun := kube.Typed.CoreV1().ConfigMaps(kube.Namespace), []string{metav1.DryRunAll}
	mark := cluster.Mark()

	kube.Apply(configMap)
	_, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "b"}}, metav1.CreateOptions{DryRun: dryRun})
	scope.Check(t, err)
	scope.Check(t, maps.Delete(t.Context(), "a", metav1.DeleteOptions{DryRun: dryRun}))
	kube.Delete("ConfigMap/a")

	writes, err := cluster.Writes(mark)
	scope.Check(t, err)
	writes = writes.By("admin").In(kube.Namespace)
	if !slices.Equal(writes.DryRuns().Names(), []string{"b", "a"}) || len(writes.Creations()) != 1 || len(writes.Real()) != 2 ||
		writes.Real().Deletes()[0].Propagation != metav1.DeletePropagationBackground {
		t.Errorf("the log has:\n%s", writes)
	}
}

func TestUsersHaveOnlyTheirOwnRights(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	pair, err := cluster.Certificate("certified", sandbox.Admins)
	scope.Check(t, err)
	byCertificate, wrongToken := rest.AnonymousClientConfig(cluster.Config), cluster.User("admin")
	byCertificate.CertData, byCertificate.KeyData = pair.Cert, pair.Key
	wrongToken.BearerToken = "x" + cluster.Config.BearerToken

	list := func(config *rest.Config) error {
		_, err := sandboxtest.Connect(t, config).Typed.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
		return err
	}
	if err := list(byCertificate); err != nil {
		t.Errorf("an admin with a certificate: %v", err)
	}
	if err := list(cluster.User("nobody")); !apierrors.IsForbidden(err) {
		t.Errorf("a user with no role: %v, want forbidden", err)
	}
	if err := list(wrongToken); !apierrors.IsUnauthorized(err) {
		t.Errorf("a wrong token: %v, want unauthorized", err)
	}
}

func TestRestartKeepsData(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Private(t, sandbox.Options{Bare: true})
	kube := sandboxtest.Connect(t, cluster.Config).NewNamespace()
	kube.Apply(configMap)
	uid := kube.UID("ConfigMap/a")
	scope.Check(t, cluster.Restart(t.Context()))

	attached, err := sandbox.Attach(t.Context(), cluster.Dir)
	scope.Check(t, err)
	if got := sandboxtest.Connect(t, attached.Config).In(kube.Namespace).UID("ConfigMap/a"); got != uid {
		t.Errorf("UID %s after the restart, want %s", got, uid)
	}
}
