package inventory

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The runtime keeps its plans, and one made for a single SKU may still be in use after a large import.
func TestAPlanMadeForOneSKUStillFindsStockByKey(t *testing.T) {
	db := pgtest.Pool(t)
	schema, err := migrations.ReadFile("migrations/00001_stock.sql")
	require.NoError(t, err)
	_, err = db.Exec(t.Context(), string(schema)+`INSERT INTO stock (sku) VALUES ('mug'); ANALYZE stock;
		CREATE FUNCTION saga_stale() RETURNS text RETURN ''`)
	require.NoError(t, err)

	var batch pgx.Batch
	shelf := Shelf{"mug": {OnHand: 1}}
	save := shelf.saver()
	shelf["mug"].Held++
	save(&batch)
	plan := pgtest.Plan(t, db, batch.QueuedQueries[0].SQL+`; SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off`)
	require.Regexp(t, `Index Cond: .*sku`, plan)
}
