apiVersion: v2
name: checkout
description: Takes orders and payments
version: 1.3.0
