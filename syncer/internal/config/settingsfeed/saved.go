package settingsfeed

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
)

// The last good settings are kept in the cluster, since the next writer may have another data directory.
// It is a Secret because argocd-cm may hold an OIDC client secret.
const (
	lastGoodSecret = "headway-last-good-settings" //nolint:gosec // The name of a Secret.
	lastGoodKey    = "settings.json.gz"
	maxLastGood    = 32 << 20
)

// Unsaved reports whether the next process would not know the last good settings as they are now.
func (f *Feed) Unsaved() bool { return f.latest.Load().unsaved != nil }

// Save writes the last good settings, if they have changed.
func (f *Feed) Save(ctx context.Context, client *control.Client, gate control.Gate) error {
	unsaved := f.latest.Load().unsaved
	if unsaved == nil {
		return nil
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write(unsaved); errors.Join(err, writer.Close()) != nil {
		return errors.New("the last good settings cannot be compressed")
	}
	data := map[string][]byte{lastGoodKey: packed.Bytes()}
	key := kube.Key{Resource: control.Secrets, Namespace: f.namespace, Name: lastGoodSecret}
	saved, err := control.Update(ctx, client, gate, key, func(secret *corev1.Secret) error {
		secret.Data = data
		return nil
	})
	if apierrors.IsNotFound(err) {
		saved, err = client.Create(ctx, gate, control.Secrets, &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: secretKind.Kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: lastGoodSecret},
			Data:       data,
		})
	}
	if err != nil {
		return fmt.Errorf("save the last good settings in the Secret %s: %w", lastGoodSecret, err)
	}
	f.See(saved)
	return nil
}

// savedIn returns the JSON that Save wrote. It is nil without the Secret, and not valid if that is damaged.
func savedIn(secrets []*corev1.Secret) []byte {
	at := slices.IndexFunc(secrets, func(secret *corev1.Secret) bool { return secret.Name == lastGoodSecret })
	if at < 0 {
		return nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(secrets[at].Data[lastGoodKey]))
	if err != nil {
		return []byte{}
	}
	data, _ := io.ReadAll(io.LimitReader(reader, maxLastGood)) // A part of the JSON does not decode.
	return data
}

func decodeLastGood(data []byte) settings.LastGood {
	var last settings.LastGood
	if data != nil && json.Unmarshal(data, &last) != nil {
		return settings.LastGood{HadDefaultProject: true} // Damaged or not, it shows that this is no first install.
	}
	return last
}

func encodeLastGood(last *settings.LastGood) []byte {
	data, err := json.Marshal(last)
	if err != nil {
		panic(fmt.Sprintf("the last good settings are not plain data: %v", err))
	}
	return data
}
