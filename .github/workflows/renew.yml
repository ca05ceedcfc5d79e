# Renews certificates that are due, and stops if anything else would change.
# It never moves a cluster to a newer etcd: that waits for a `pulumi up` that someone runs.
name: Renew certificates

on:
  schedule:
    - cron: 17 6 * * 2
  workflow_dispatch:

permissions: {}

concurrency: renew

jobs:
  renew:
    strategy:
      fail-fast: false
      matrix:
        include:
          - stack: aws
            backend: ${{ vars.AWS_BACKEND_URL }}
            credentials: ${{ vars.AWS_RENEW_ROLE_ARN }}
          - stack: gcp
            backend: ${{ vars.GCP_BACKEND_URL }}
            credentials: ${{ vars.GCP_RENEW_ACCOUNT }}
          - stack: vsphere
            backend: ${{ vars.VSPHERE_BACKEND_URL }}
            credentials: ${{ vars.VSPHERE_RENEW_RUNNER }}
    runs-on: ${{ matrix.stack == 'vsphere' && vars.VSPHERE_RENEW_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 50
    permissions:
      contents: read
      id-token: write
    env:
      STACK: ${{ matrix.stack }}
      PULUMI_BACKEND_URL: ${{ matrix.backend }}
    steps:
      - if: matrix.credentials == ''
        run: echo "::notice::Stack $STACK is skipped, because no credentials are configured for it."
      - if: matrix.credentials != ''
        uses: actions/checkout@v4
        with:
          persist-credentials: false
      - if: matrix.credentials != ''
        uses: ./.github/actions/stack
        with:
          aws-role: ${{ matrix.stack == 'aws' && matrix.credentials || '' }}
          aws-region: ${{ vars.AWS_REGION }}
          gcp-provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          gcp-account: ${{ matrix.stack == 'gcp' && matrix.credentials || '' }}
      - if: matrix.credentials != ''
        run: .venv/bin/python -m pulumi_etcd.review renew --stack "$STACK"
