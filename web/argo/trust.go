package argo

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

type trust struct{ *service.Service }

func (a trust) certificateMethods() []rpc.Method {
	const all = "/api/v1/certificates"
	return []rpc.Method{
		method("ListCertificates", rpc.Get(all), service.ListCertificates.Rule, rpc.Unary(a.listCertificates), "List hosts' TLS certificates and SSH keys."),
		method("CreateCertificate", rpc.Post(all, "certificates"), service.AddCertificates.Rule, rpc.Unary(a.addCertificates), "Add some, and list those that were new."),
		method("DeleteCertificate", rpc.Delete(all), service.RemoveCertificates.Rule, rpc.Unary(a.removeCertificates), "Remove those that fit, and list them."),
	}
}

func (a trust) keyMethods() []rpc.Method {
	const all = "/api/v1/gpgkeys"
	return []rpc.Method{
		method("List", rpc.Get(all), service.ListGPGKeys.Rule, rpc.Unary(a.listKeys), "List the GPG keys, without their data."),
		method("Get", rpc.Get(all+"/{keyID}"), service.ListGPGKeys.Rule, rpc.Unary(a.getKey), "Read a GPG key."),
		method("Create", rpc.Post(all, "publickey"), service.AddGPGKeys.Rule, rpc.Unary(a.addKeys), "Add the GPG keys in keyData."),
		method("Delete", rpc.Delete(all), service.RemoveGPGKey.Rule, rpc.Unary(a.removeKey), "Remove the GPG key with keyID."),
	}
}

type certificateQuery struct {
	Host    string `json:"hostNamePattern,omitempty" pb:"1"`
	Type    string `json:"certType,omitempty" pb:"2"`
	SubType string `json:"certSubType,omitempty" pb:"3"`
}

func certificateList(all []api.Certificate, err error) (rpc.List[api.Certificate], error) {
	return rpc.ListOf(all), err
}

func (a trust) listCertificates(ctx context.Context, q certificateQuery) (rpc.List[api.Certificate], error) {
	return certificateList(a.Trust.Certificates(ctx, model.CertificateFilter(q)))
}

type addCertificatesRequest struct {
	Certificates rpc.List[api.Certificate] `json:"certificates" pb:"1"`
	Upsert       bool                      `json:"upsert,omitempty" pb:"2"`
}

func (a trust) addCertificates(ctx context.Context, q addCertificatesRequest) (rpc.List[api.Certificate], error) {
	return certificateList(a.Trust.AddCertificates(ctx, q.Certificates.Items, q.Upsert))
}

func (a trust) removeCertificates(ctx context.Context, q certificateQuery) (rpc.List[api.Certificate], error) {
	return certificateList(a.Trust.RemoveCertificates(ctx, model.CertificateFilter(q)))
}

type keyQuery struct {
	KeyID string `json:"keyID,omitempty" pb:"1"`
}

// id is the last 16 digits, so that a fingerprint does too.
func (q keyQuery) id() string { return strings.ToUpper(q.KeyID[max(0, len(q.KeyID)-16):]) }

func (a trust) listKeys(ctx context.Context, _ rpc.Empty) (rpc.List[api.GPGKey], error) {
	keys, err := a.Trust.GPGKeys(ctx)
	for i := range keys {
		keys[i].KeyData = ""
	}
	return rpc.ListOf(keys), err
}

func (a trust) getKey(ctx context.Context, q keyQuery) (api.GPGKey, error) {
	keys, err := a.Trust.GPGKeys(ctx)
	if at := slices.IndexFunc(keys, func(key api.GPGKey) bool { return key.KeyID == q.id() }); at >= 0 {
		return keys[at], nil
	}
	return api.GPGKey{}, cmp.Or(err, model.Errorf(model.NotFound, "no such key: %s", q.KeyID))
}

type addKeysRequest struct {
	Key    api.GPGKey `json:"publickey" pb:"1"`
	Upsert bool       `json:"upsert,omitempty" pb:"2"`
}

type addedKeys struct {
	Created rpc.List[api.GPGKey] `json:"created" pb:"1"`
	Skipped []string             `json:"skipped,omitempty" pb:"2"`
}

func (a trust) addKeys(ctx context.Context, q addKeysRequest) (addedKeys, error) {
	added, skipped, err := a.Trust.AddGPGKeys(ctx, q.Key.KeyData, q.Upsert)
	return addedKeys{rpc.ListOf(added), skipped}, err
}

func (a trust) removeKey(ctx context.Context, q keyQuery) (rpc.Empty, error) {
	return rpc.Empty{}, a.Trust.RemoveGPGKey(ctx, q.id())
}
