package runtime

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/kube"
)

func TestNewsMayComeInAnyOrder(t *testing.T) {
	// Each word is an object's UID and version, or with a minus its deletion. All have one name, and were made in one second.
	tests := []struct{ title, news, want string }{
		{"a reply overtakes the watch", "a@1 a@3 a@2", "a@3"},
		{"a late event brings nothing back", "a@1 -a a@2", ""},
		{"a reply comes after the deletion", "-a a@1", ""},
		{"a lost deletion", "a@1 b@3 a@2", "b@3"},
		{"a late predecessor that was never seen", "b@3 a@1 -a b@3", "b@3"},
		{"etcd was restored", "a@9 later a@2", "a@2"},
		{"etcd was restored to before a deletion", "a@9 -a later a@2", "a@2"},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			var watch kube.FollowSpec
			see := func(member *string, obj *unstructured.Unstructured) {
				*member = string(obj.GetUID()) + "@" + obj.GetResourceVersion()
			}
			shared := &Shared{
				Follow: func(ctx context.Context, spec kube.FollowSpec) error {
					watch = spec
					<-ctx.Done()
					return nil
				},
			}
			r := NewRegistry(shared, RegistryConfig[*string]{
				Namespaces: settingsfeed.Namespaces{Patterns: func() []string { return nil }}, See: see, OnMember: func(string) {}, Run: func(context.Context, *string) {},
				New: func(_ string, obj *unstructured.Unstructured) (*string, bool) {
					member := new("")
					see(member, obj)
					return member, true
				},
			})
			go func() { _ = r.Run(t.Context()) }()
			synctest.Wait()
			for word := range strings.FieldsSeq(test.news) {
				uid, version, _ := strings.Cut(strings.TrimPrefix(word, "-"), "@")
				obj := &unstructured.Unstructured{}
				obj.SetName("shop")
				obj.SetUID(types.UID(uid))
				obj.SetResourceVersion(version)
				switch {
				case word == "later":
					time.Sleep(2 * lateness)
				case version == "":
					watch.OnDelete(obj)
				default:
					watch.OnChange(obj)
				}
			}
			got := ""
			if member, ok := r.Find("shop"); ok {
				got = *member
			}
			if got != test.want {
				t.Errorf("%s: the member is %q; want %q", test.title, got, test.want)
			}
		})
	}
}
