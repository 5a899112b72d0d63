package destination

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// tokenTimeout is how long the cluster gets to fill in a new token's Secret.
const tokenTimeout = 30 * time.Second

// tokenClaims are those of a token that is kept in a Secret.
type tokenClaims struct {
	jwt.RegisteredClaims
	Namespace string `json:"kubernetes.io/serviceaccount/namespace"`
	Account   string `json:"kubernetes.io/serviceaccount/service-account.name"`
	Secret    string `json:"kubernetes.io/serviceaccount/secret.name"`
}

// RotateToken makes another token for the ServiceAccount that client signs in as, has keep save it, and then revokes the old one.
func RotateToken(ctx context.Context, client *kube.Client, gate func() error, old string, keep func(token string) error) error {
	var claims tokenClaims
	if _, _, err := jwt.NewParser().ParseUnverified(strings.TrimSpace(old), &claims); err != nil || claims.Secret == "" {
		return model.Errorf(model.Invalid, "the cluster does not use bearer token authentication with a ServiceAccount's Secret, so there is nothing to rotate")
	}
	options := kube.WriteOptions{Gate: gate, FieldManager: api.FieldManager}
	made, err := client.Create(ctx, control.Secrets, &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Type: corev1.SecretTypeServiceAccountToken,
		ObjectMeta: metav1.ObjectMeta{
			Namespace: claims.Namespace, GenerateName: claims.Account + "-token-", Annotations: map[string]string{corev1.ServiceAccountNameKey: claims.Account},
		},
	}, options)
	if err != nil {
		return err
	}
	key := kube.Key{Resource: control.Secrets, Namespace: claims.Namespace, Name: made.GetName()}
	token, err := awaitToken(ctx, client, key)
	if err != nil {
		return errors.Join(fmt.Errorf("the cluster gave no new token: %w", err), client.Delete(context.WithoutCancel(ctx), key, metav1.DeleteOptions{}, options))
	}
	// A save that seems to have failed may have gone through, so both tokens then stay.
	if err := keep(token); err != nil {
		return err
	}
	key.Name = claims.Secret
	if err := client.Delete(ctx, key, metav1.DeleteOptions{}, options); err != nil {
		return fmt.Errorf("the new token is in use, but the old one still works: delete the Secret %s/%s in that cluster: %w", key.Namespace, key.Name, err)
	}
	return nil
}

func awaitToken(ctx context.Context, client *kube.Client, key kube.Key) (token string, err error) {
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, tokenTimeout, true, func(ctx context.Context) (bool, error) {
		obj, err := client.Get(ctx, key)
		if err != nil {
			return false, err
		}
		secret, err := control.Decode[corev1.Secret](obj)
		if err != nil {
			return false, err
		}
		token = string(secret.Data[corev1.ServiceAccountTokenKey])
		return token != "", nil
	})
	return token, err
}
