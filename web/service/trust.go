package service

import (
	"context"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// TrustEngine has hosts' certificates and SSH keys, and the GPG keys.
type TrustEngine interface {
	Certificates(filter model.CertificateFilter) []api.Certificate
	AddCertificates(ctx context.Context, given []api.Certificate, upsert bool) ([]api.Certificate, error)
	RemoveCertificates(ctx context.Context, filter model.CertificateFilter) ([]api.Certificate, error)
	GPGKeys() []api.GPGKey
	AddGPGKeys(ctx context.Context, armored string, upsert bool) (added []api.GPGKey, skipped []string, err error)
	RemoveGPGKey(ctx context.Context, id string) error
}

// Trust is what hosts and commits are checked against. Its permissions are on all of it.
type Trust struct{ engine TrustEngine }

// The use cases of Trust.
var (
	ListCertificates   = UseCase{auth.OnAll(auth.GetCertificates)}
	AddCertificates    = UseCase{auth.OnAll(auth.CreateCertificates).Changing("add-certificates")}
	RemoveCertificates = UseCase{auth.OnAll(auth.DeleteCertificates).Changing("remove-certificates")}
	ListGPGKeys        = UseCase{auth.OnAll(auth.GetGPGKeys)}
	AddGPGKeys         = UseCase{auth.OnAll(auth.CreateGPGKeys).Changing("add-gpg-keys")}
	RemoveGPGKey       = UseCase{auth.OnAll(auth.DeleteGPGKeys).Changing("remove-gpg-key")}
)

// Certificates returns those that pass the filter.
func (s *Trust) Certificates(ctx context.Context, filter model.CertificateFilter) ([]api.Certificate, error) {
	if err := ListCertificates.check(ctx); err != nil {
		return nil, err
	}
	return s.engine.Certificates(filter), nil
}

func describeCertificates(all []api.Certificate) string {
	var text phrases
	for _, c := range all {
		text = append(text, c.Type+" "+c.ServerName+" "+c.Info)
	}
	return text.String()
}

// AddCertificates returns those that were new.
func (s *Trust) AddCertificates(ctx context.Context, given []api.Certificate, upsert bool) (added []api.Certificate, err error) {
	if err = AddCertificates.check(ctx); err == nil {
		added, err = s.engine.AddCertificates(ctx, given, upsert)
	}
	return added, audited(ctx, AddCertificates.on("", describeCertificates(added)), err)
}

// RemoveCertificates returns those that it removed. It needs a host, if only "*", so that an empty request removes nothing.
func (s *Trust) RemoveCertificates(ctx context.Context, filter model.CertificateFilter) (removed []api.Certificate, err error) {
	if err = RemoveCertificates.check(ctx); err == nil && filter.Host == "" {
		err = model.Errorf(model.Invalid, "hostNamePattern is empty: name a host, or * for all")
	}
	if err == nil {
		removed, err = s.engine.RemoveCertificates(ctx, filter)
	}
	return removed, audited(ctx, RemoveCertificates.on("", describeCertificates(removed)), err)
}

// GPGKeys returns all, by ID.
func (s *Trust) GPGKeys(ctx context.Context) ([]api.GPGKey, error) {
	if err := ListGPGKeys.check(ctx); err != nil {
		return nil, err
	}
	return s.engine.GPGKeys(), nil
}

// AddGPGKeys takes armored keys. It skips those whose IDs are there, unless upsert is set.
func (s *Trust) AddGPGKeys(ctx context.Context, armored string, upsert bool) (added []api.GPGKey, skipped []string, err error) {
	if err = AddGPGKeys.check(ctx); err == nil {
		added, skipped, err = s.engine.AddGPGKeys(ctx, armored, upsert)
	}
	var text phrases
	for _, key := range added {
		text = append(text, key.KeyID)
	}
	return added, skipped, audited(ctx, AddGPGKeys.on("", text.String()), err)
}

// RemoveGPGKey takes a key's ID.
func (s *Trust) RemoveGPGKey(ctx context.Context, id string) error {
	err := RemoveGPGKey.check(ctx)
	if err == nil {
		err = s.engine.RemoveGPGKey(ctx, id)
	}
	return audited(ctx, RemoveGPGKey.on("", id), err)
}
